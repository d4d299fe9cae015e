"""A module for each job kind: plan the work, gather the rows."""
