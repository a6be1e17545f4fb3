# A penalised search. Each candidate finds its own alpha, and only the winner meets the held-out rows.
load:
  path: ../data/housing.csv
  where: living_area <= 4000

split: {test: 0.2, folds: 5}

target: price

features:
  living_area: {}
  basement_area: {degree: 2}
  lot_area: {}
  lot_frontage: {missing: mean}
  year_built: {}
  bedrooms: {}
  garage_cars: {}
  garage_type: {}
  condition: {}
interactions: [[living_area, neighborhood], [living_area, building_type]]

search:
  fit.model: [ridge, lasso]
  features.living_area.degree: [1, 2]
