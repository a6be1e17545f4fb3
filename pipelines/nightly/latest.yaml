# The newest sales, which the champion scores and is judged on. These are dated by the month; for days, set last: 1d.
extends: config.yaml

load:
  window: {last: 1mo}

evaluate:
  slices: [neighborhood]
  gates: {test_r2: {min: 0.7}, drift_max: {max: 1}}
