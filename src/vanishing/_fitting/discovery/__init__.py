"""The search for a table's laws, which is what `VCA` does when it is given no tolerance.

`fit` is the entry. A `form` is a law's monomials, and `paths` proposes forms by stepwise regression
of the columns that `links` finds related. `novelty` tells whether a law follows from others.

identities
    `identities` chooses among the proposals that `exact` fits and that pass the `certificate`.
noisy laws
    `search` goes on among the columns that are left. `dense` and `spheres` propose more forms,
    `estimate` fits them, and `pool` improves them by `moves` and `unions`. `score` weighs each, and
    `selection` weighs them given each other. `conserved` finds what groups keep constant.
vetoes
    `vetoes` lists what turns a noisy fit down, as measured by `correlations`, `folds`, `residuals`
    and `smooth`.

`finish`, `rounding`, `errors` and `statement` turn each winner into the `Law` that is printed and
saved, and `summary` adds what the laws say of the whole table.
"""
