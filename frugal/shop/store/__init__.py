"""The built-in store: what `frugal import` has put in the database."""
