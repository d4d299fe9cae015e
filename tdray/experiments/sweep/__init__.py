"""`kind = "sweep"`: a grid of TD learners over seeds."""
