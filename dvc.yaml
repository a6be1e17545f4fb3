# One stage for each config. `dvc repro` reruns the ones whose data or settings have changed.
stages:
  fit:
    foreach:
      housing: housing
      housing_auto: housing
      textbook: textbook
      housing_trend: housing
      forecast: unemployment
      search: housing
    do:
      cmd: lrpipe run configs/${key}.yaml --out out/${key}
      deps:
        - data/${item}.csv
      params:
        - configs/${key}.yaml:
      outs:
        - out/${key}/model.json: {cache: false}
      metrics:
        - out/${key}/metrics.json: {cache: false}
  housing_gd:
    cmd: lrpipe run configs/housing_gd.yaml --out out/housing_gd
    deps:
      - data/housing.csv
    params:
      - configs/housing.yaml:
      - configs/housing_gd.yaml:
    outs:
      - out/housing_gd/model.json: {cache: false}
    metrics:
      - out/housing_gd/metrics.json: {cache: false}
    plots:
      - out/housing_gd/history.csv: {cache: false, x: iteration, y: cost}
