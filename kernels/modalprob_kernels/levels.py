"""The limits of a map's tables, which callers need without loading Numba."""

MOST_LEVELS = 256
# In place of a number of bins: each distinct value is a level.
CATEGORICAL = 0
