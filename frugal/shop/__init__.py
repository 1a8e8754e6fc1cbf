"""The built-in shop: its store, imports, search, free answers and sample data."""
