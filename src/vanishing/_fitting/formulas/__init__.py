"""The search for the formula of one column, which is what `LawRegressor` does.

`fit` is the entry, and `data` draws the rows. The score, verdict and rounding build on `evidence`.

`search` begins with `starts`, and adds the standard `forms`. `moves` changes a `draft` of a
formula, with `shapes` at its `sites`, ranked by `screening`. `least_squares` fits the result, and
`simplify` takes from it what the rows do not support. `score` says what a fit saves, `cost` what it
takes to state, and `verdict` whether it leaves only noise. `finish` gives the winner its errors and
rivals.

`given` fits a user's formula. `curves` finds its named constants, and `refit` fits either kind of
formula in turn with its noise.
"""
