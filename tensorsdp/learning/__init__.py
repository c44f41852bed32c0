"""From a table with gaps to a network. It is one family of models: a mixture of groups within each class."""
