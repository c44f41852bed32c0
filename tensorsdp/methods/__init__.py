"""The engine: the plans that can do a task, and the one function that chooses among them."""
