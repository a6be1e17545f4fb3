"""Files, databases and frames as one re-readable stream of typed Polars frames."""
