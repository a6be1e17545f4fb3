# House prices in Ames, Iowa, by gradient descent, in the same experiment as housing.yaml.
name: housing

load:
  path: ../data/housing.csv
  derive:
    age: extract(year from sale_date) - year_built
  where: living_area <= 4000  # five far larger houses would decide the held-out score by themselves

validate:
  columns:
    id: {dtype: int, unique: true}
    price: {dtype: float, greater_than: 0}
    living_area: {greater_than: 0}
    central_air: {isin: [Y, N]}

split: {method: random, test: 0.2, seed: 0}

target: price

features:
  living_area: {degree: 2}
  basement_area: {degree: 2}
  lot_area: {}
  lot_frontage: {missing: mean}
  age: {}
  bedrooms: {}
  fireplaces: {}
  garage_cars: {}
  central_air: {}
  building_type: {reference: OneFam}
  condition: {reference: Average}
  neighborhood: {reference: North_Ames, min_count: 10}

fit: {model: ols, solver: gd}

evaluate:
  std_errors: hc3  # errors grow with the price
  gates: {test_r2: {min: 0.8}}
