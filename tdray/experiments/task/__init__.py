"""What sweeps and evolutions store of their task."""
