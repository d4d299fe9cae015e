"""Table schemas, the Parquet store, and queries over it."""
