"""Temporal-difference learning experiments on Ray and JAX."""
