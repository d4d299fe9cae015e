"""A sweep's theory."""
