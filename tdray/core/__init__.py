"""What every package shares: errors, array types, settings and inputs."""
