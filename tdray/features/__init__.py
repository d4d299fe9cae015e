"""States x features matrices from parameters."""
