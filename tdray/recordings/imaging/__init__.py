"""Calcium imaging: activity on the path's frames, and what a comparison takes out of it."""
