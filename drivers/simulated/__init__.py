"""Devices described in YAML: what they support, how they compute, their costs and faults."""
