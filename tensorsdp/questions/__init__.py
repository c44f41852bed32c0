"""Question files: how their values are spelt, their TOML, and writing a query as one. `files/question.py` reads one."""
