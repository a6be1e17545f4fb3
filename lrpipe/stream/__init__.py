"""Rows in batches: how they are cut, worked on side by side, set aside and counted."""
