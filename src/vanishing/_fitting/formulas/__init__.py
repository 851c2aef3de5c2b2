"""The search for the formula of one column, which is what `LawRegressor` does.

`fit` is the entry. The sample, score, verdict and rounding come from `evidence`.

rows
    `data` draws them, and picks those of a search.
terms
    A `Formula` is changed through a `draft`. `shapes` holds what may be added.
    `forms` is the table of standard forms.
constants
    `least_squares` fits those of a `Formula`. `curves` fits named ones. `refit`
    fits either in turn with its noise, and measures the errors.
score
    `score` finds the noise, the wild rows and what a fit saves, and `cost` what a formula takes to
    state. `verdict` tests what is left over, and chooses.
search
    `search` begins with `starts`, and may add sparse `sums` and the roots of `implicit` laws.
    `moves` proposes changes at the `sites` and `parts` of a formula, ranked by `screening`.
    `simplify` takes from each result what the rows do not support, with the algebra of `rewrite`.
    `standard` adds the standard forms.

`finish` refits the winner on the whole sample, with its `simple_numbers` and its rivals. `given`
fits a user's formula, or one form to each group.
"""
