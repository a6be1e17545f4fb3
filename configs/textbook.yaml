# Five points that can be checked by hand: y = 2.2 + 0.6x, with R² 0.6.
load: {path: ../data/textbook.csv}
target: y
split: {test: 0}
