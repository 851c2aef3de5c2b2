"""AVI, OAVI and ABM. `fit` is their loop over degrees; `avi` and `oavi` each split one degree."""
