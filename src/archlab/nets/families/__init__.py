"""The built-in families, one to a file."""
