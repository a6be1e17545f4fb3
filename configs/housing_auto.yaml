# House prices, with the target's scale, curves, shrinkage and interactions chosen on the training rows.
load:
  path: ../data/housing.csv
  where: living_area <= 4000

validate:
  columns:
    id: {dtype: int, unique: true}

target: price

search: auto
