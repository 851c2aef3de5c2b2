"""Vanishing Component Analysis. `fit` is the paper's two figures, and the rest its safeguards."""
