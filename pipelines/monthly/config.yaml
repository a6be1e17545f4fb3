# Retrain on the months up to the run's date, and make the result the champion if it passes the gate and does no worse.
extends: ../../configs/forecast.yaml
name: monthly

validate:
  columns:
    unemployed: {greater_than_or_equal_to: 0}

evaluate:
  gates: {test_wape: {max: 0.3}}

track:
  register: unemployment
  promote: {alias: champion, tolerance: 0.02, max_age: 1y}
