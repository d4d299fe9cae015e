"""The jitted TD evaluator."""
