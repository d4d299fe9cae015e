"""Job files, the driver, submission and the command line."""
