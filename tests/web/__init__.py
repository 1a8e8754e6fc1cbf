"""A package, so that its tests can share a browser that closes before any other test runs."""
