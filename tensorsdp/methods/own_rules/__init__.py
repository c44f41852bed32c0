"""The posterior of the outcome of an `OwnRule`: from whole points, by listing its open inputs, or by draws."""
