"""Learning to act with place fields that adapt: a pure `init` and `step`, and their loop."""
