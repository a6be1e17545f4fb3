"""Time series: the grid of their times, their history as arrays, and the lags that a forecast is made from."""
