"""Intervals from exact draws of h.

`drawer` makes the draws, `sampler` has an exact plan decide on each, and `stopping` says when there are enough.
"""
