"""Equations for a dense basis: what a given `tol`, AVI, OAVI and format version 1 files hold.

Such a model stores generators and moments, and no equations. `derive` is the entry. `regression`
fits each equation with few terms, `forms` looks for a shorter form, and `checker` holds new rows
against the result. Saved models rely on all of this giving the same answers in every release.
"""
