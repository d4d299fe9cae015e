"""`kind = "agent"`: actor-critics that learn to navigate while their place fields adapt."""
