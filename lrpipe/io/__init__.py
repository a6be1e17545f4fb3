"""One file for each format or source, and the writers."""
