"""Ask-and-tell optimisers with explicit state."""
