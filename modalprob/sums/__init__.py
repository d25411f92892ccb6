"""What a fit needs of its records: a table, a Burt matrix or dense moments."""
