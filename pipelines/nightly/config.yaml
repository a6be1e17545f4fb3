# Retrain on the sales up to the run's date, and make the result the champion if it passes the gate and does no worse.
name: nightly

load:
  path: ../../data/housing.csv
  window: {column: sale_date}  # add `last: 3y` to let old sales go
  where: living_area <= 4000

validate:
  columns:
    id: {dtype: int, unique: true}
    price: {greater_than: 0}
    living_area: {greater_than: 0}
  on_failure: drop
  max_dropped: 0.01

split: {method: time, column: sale_date, last: 3mo}

target: {column: price, transform: log}

features:
  living_area: {degree: 2}
  basement_area: {}
  year_built: {}
  garage_cars: {}
  condition: {}
  neighborhood: {min_count: 10}

evaluate:
  gates: {test_r2: {min: 0.8}}

track:
  register: house-prices
  promote: {alias: champion, tolerance: 0.01, max_age: 6mo}
