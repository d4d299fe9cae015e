"""Tracks: a line, a loop or a graph, on which a state is a bin and a direction of travel."""
