"""Measure the cells in batches, on plain arrays."""
