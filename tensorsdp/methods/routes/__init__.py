"""A file for each route: a way to give some rows their plans, which first quotes its price. See `quotes.py`."""
