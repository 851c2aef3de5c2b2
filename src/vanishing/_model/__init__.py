"""Immutable fitted polynomials and their evaluation. Needs NumPy alone."""
