"""The five stages, as plain functions that do not import one another."""
