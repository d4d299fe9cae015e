"""Which cells count: who is who between epochs, and who is left out, and why."""
