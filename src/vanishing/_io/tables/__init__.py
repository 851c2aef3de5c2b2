"""Read tables as people have them.

`formats.open_table` tells a file's format from its content and opens it as a `table.Table`.
`roles` and `record` choose its columns, for a fit and for a saved model. `chunks` turns their cells
into numbers and labels, and `dataset` serves those to a fit.
"""
