"""Frozen, typed settings, read once. Nothing here imports a heavy library."""
