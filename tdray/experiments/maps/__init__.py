"""`kind = "maps"`: rate maps and behaviour chains."""
