# Retrain on every sale so far, and make the result the champion if it passes the gate and does no worse.
name: nightly

load:
  path: ../../data/housing.csv
  where: living_area <= 4000

validate:
  columns:
    id: {dtype: int, unique: true}
    price: {greater_than: 0}
    living_area: {greater_than: 0}
  on_failure: drop
  max_dropped: 0.01

split: {method: group, column: id}  # a sale keeps its side however the file grows or is sorted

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

track: {register: house-prices, promote: champion}
