"""Placement, steps and fallback: running a model across devices."""
