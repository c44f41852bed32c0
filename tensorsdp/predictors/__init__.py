"""The user's own model as the decision: the tables that it is given, and the labels that it gives back."""
