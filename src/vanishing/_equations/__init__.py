"""A model's polynomials as equations that people can read.

`listing` gives the equations of any model, `text` writes them down, and `shapes` says which are
planes, spheres and the like.
"""
