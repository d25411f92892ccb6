"""Permutation tests and noise floors, for each cell and for the whole map."""
