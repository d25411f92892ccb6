"""Nonlinear modes of vectors, whose bases are learned from the records."""
