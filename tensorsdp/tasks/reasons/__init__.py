"""Which few findings are enough for a decision, and which few changes would overturn it."""
