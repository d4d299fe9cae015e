"""Policies in environments: their episodes, true values and visit distributions."""
