"""From ordinary rows to a `Detector`. `fit` is the entry, and docs/outliers.md the account."""
