"""The sections of a sweep's report that show its theory."""
