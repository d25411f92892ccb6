"""Alphabets and grids, the encoding of labels, and the arrays that carry them."""
