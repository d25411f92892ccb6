"""Many predictors of one target: additive ACE."""
