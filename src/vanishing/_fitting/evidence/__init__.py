"""What rows can prove, whether of a law, a formula or an alarm. Nothing here knows which it is.

samples
    `drawing` samples the rows, and `table` describes their columns.
noise
    `noise` estimates it from residuals, and `regression` fits linear terms among wild rows.
score
    `score` is the description length that a fit saves.
verdict
    `verdict` tells whether the residuals are rounding, noise or a pattern.
rounding
    `rounding` writes a measured number with the digits that its error supports.
"""
