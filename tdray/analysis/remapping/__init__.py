"""Whether cells changed between two epochs in a way that helps TD learning."""
