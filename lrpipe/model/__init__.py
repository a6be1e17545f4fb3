"""The learned encoding and coefficients. Scoring imports neither MLflow nor pandera."""
