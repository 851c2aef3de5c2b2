"""The search for a table's laws, which is what `VCA` does when it is given no tolerance.

`fit` is the entry. A `form` is a law's monomials, and `paths` proposes forms by regression.
`identities` keeps those that pass the `certificate`.

`search` looks for noisy laws among the columns that are left. `dense` proposes more forms,
`estimate` fits them, and `pool` improves them or splits them into `unions`. `score` weighs each,
`vetoes` turns some down, and `selection` weighs the rest given each other.

`finish` and `rounding` turn each winner into the `Law` that is printed and saved.
"""
