"""Fit a regressor within a budget."""
