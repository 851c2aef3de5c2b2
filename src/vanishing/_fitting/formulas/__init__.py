"""The search for the formula of one column, which is what `LawRegressor` does.

`fit` is the entry. The parts are those of `discovery`, whose sample, table, test of the residuals
and polynomial laws they use.

terms
    A `Formula` is changed through a `draft`. `monomials` and `shapes` hold what may be added.
noise
    `data` holds the rows, `least_squares` fits the constants, and `score` the noise and wild rows.
score
    `score` is the description length that a fit saves, and `cost` what a formula takes to state.
    `verdict` tests what is left over, and chooses.
search
    `search` begins with `starts`, and may add sparse `sums` and the roots of `implicit` laws.
    `moves` proposes changes at the `sites` and `parts` of a formula, ranked by `screening`.
    `simplify` takes from each result what the rows do not support, with the algebra of `rewrite`.
    `far` searches again if rows that were set aside for a far input break the formula.

`finish` refits the winner on the whole sample, and measures its errors.
"""
