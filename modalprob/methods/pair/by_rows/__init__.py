"""Tests, intervals and folds in which the rows of a table are the units."""
