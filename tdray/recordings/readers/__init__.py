"""A module for each file format, all to one `Recording`."""
