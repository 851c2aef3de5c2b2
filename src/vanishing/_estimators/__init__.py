"""Thin scikit-learn shells: validate, call a fitting function, keep its result."""
