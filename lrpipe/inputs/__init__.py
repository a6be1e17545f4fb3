"""From cells as they were read to typed, derived and checked columns."""
