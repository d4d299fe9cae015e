"""Evolutions: a search moves the parameters of features so that TD learns better."""
