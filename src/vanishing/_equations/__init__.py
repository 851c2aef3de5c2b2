"""A model's polynomials as equations that people can read.

`derive` is the entry. `regression` fits each equation with few terms, `digits` rounds its
coefficients, `forms` looks for a shorter form, and `text` writes it down. `checker` holds new rows
against the equations as they are written.
"""
