# The next twelve months of unemployment, in thousands of people, for each of 14 US industries.
load: {path: ../data/unemployment.csv}
target: unemployed
forecast: {time: month, series: [industry], horizon: 12}
