"""The search for a table's laws, which is what `VCA` does when it is given no tolerance.

`fit` is the entry. The rest falls into four parts.

terms
    `drawing` samples the rows, `table` describes their columns, and a `form` is a law's monomials.
noise
    `estimate` fits a form's coefficients, and `noise` its noise and its wild rows.
score
    `score` is the description length that a fit saves. `residuals`, `folds` and `smooth` test what
    it takes for granted, and `selection` weighs laws given each other.
search
    `search` works through the sets of columns that `links` finds. `dense`, `paths` and `spheres`
    propose forms, and `pool` improves them by `moves` and `unions`. `regression` ranks new terms.
    `flat` and `conserved` add planes along an axis, and quantities that groups keep constant.

`rounding` and `finish` turn each winner into the `Law` that is printed and saved, and `summary`
adds what the laws say of the whole table.
"""
