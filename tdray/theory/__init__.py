"""Predicted curves, plateaus and spectra, in float64 NumPy."""
