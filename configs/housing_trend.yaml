# A trend: learn from the sales up to 2009, and be judged on those of 2010.
load:
  path: ../data/housing.csv
  derive:
    month: extract(month from sale_date)
  where: living_area <= 4000

split: {method: time, column: sale_date, after: '2009-12-31', folds: 4}  # each fold looks only forward

target: {column: price, transform: log}  # so effects are percentages; the metrics stay in dollars

features:
  sale_date: {}  # the trend, per day
  month: {type: categorical}  # the season
  living_area: {degree: 2}
  basement_area: {}
  year_built: {}
  garage_cars: {}
  condition: {reference: Average}
  neighborhood: {min_count: 20}
