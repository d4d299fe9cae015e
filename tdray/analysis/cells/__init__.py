"""What the field measures of cells: spatial information, fields, and their change over epochs."""
