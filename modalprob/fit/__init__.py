"""From sums to a `Fit`, by a `Recipe` that the fit remembers."""
