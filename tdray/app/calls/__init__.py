"""The Python calls on arrays. They write no file and import no Ray."""
