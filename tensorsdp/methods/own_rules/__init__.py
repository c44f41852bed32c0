"""The plans for a score or a predictor, which the code calls an `OwnRule`.

Such a rule takes some variables, its *inputs*, and gives an *outcome*. A row leaves some inputs open, and a way to fill
those in is a *completion*. Each plan finds Pr(outcome | s), and the task then makes its answer from that:

    outcomes.py   what the plans share: counting completions by their outcome
    listed.py     weigh every completion
    drawn.py      draw some
    totals.py     for whole points, a Fourier transform that needs none
"""
