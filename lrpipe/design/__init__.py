"""From typed columns to the design matrix, and its summary."""
