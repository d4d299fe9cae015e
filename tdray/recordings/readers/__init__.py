"""An epoch's files as a `Recording`. `source.py` lists the formats."""
