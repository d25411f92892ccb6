"""Tables whose rows are samples: their controls and batches, and inference by whole rows."""
