"""A module for each tool that lays its output out in a way of its own."""
