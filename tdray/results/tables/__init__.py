"""The tables that each job kind declares."""
