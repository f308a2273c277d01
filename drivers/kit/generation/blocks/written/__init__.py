"""The blocks themselves, by where they come from."""
