"""Inference on arrays: no Ray, no results and no printing."""
