"""A model's polynomials as equations that people can read.

`derive` is the entry. `regression` fits each equation with few terms, `digits` rounds its
coefficients, `text` writes it down, and `broken` tells which rows break it.
"""
