"""Functions that take `Results` and return a data frame, with unrounded numbers."""
