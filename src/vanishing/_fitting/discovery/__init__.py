"""All that `VCA` does around the paper's algorithm. `fit` is the entry.

`robust` leaves out wild rows. `automatic` finds the tolerance: `units` tries each way to scale the
columns, and under each `survey` weighs the `evidence` for every polynomial. `power_law` may put two
terms in the place of many. `scatter` then measures how the rows lie about the result, and
`conserved` finds what their groups keep constant.
"""
