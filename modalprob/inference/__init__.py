"""Resampling, flips of signs and folds, for any method. Nothing here imports one."""
