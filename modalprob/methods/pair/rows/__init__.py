"""The fit of a table whose rows have controls or batches."""
