"""Results as records, and those as JSON lines, CSV or a table."""
