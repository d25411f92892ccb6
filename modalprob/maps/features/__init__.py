"""The functions and orthonormal features of cells that have curves or controls."""
