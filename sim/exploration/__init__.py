"""Trying every kind of fault at every step of a scenario."""
