"""Decision rules. `base` says what a rule is, and each other file is one kind of rule."""
