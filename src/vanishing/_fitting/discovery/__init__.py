"""The search for a table's laws, which is what `VCA` does when it is given no tolerance.

`fit` is the entry. The rest falls into four parts.

terms
    `table` holds a sample of the rows, and `form` the monomials of a law.
noise
    `estimate` fits a form's coefficients, and `noise` its noise and wild rows.
score
    `score` is the description length that a fit saves. `residuals` and `smooth` give it its
    verdict, and `selection` weighs laws given each other.
search
    `search` takes proposals from `paths`, `dense`, `moves` and `unions`, among the columns that
    `links` ties together.

`rounding` and `finish` then turn each winner into the `Law` that is printed and saved.
"""
