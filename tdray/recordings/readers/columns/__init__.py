"""Files of named values: text, Parquet and arrays, all read through `Columns`."""
