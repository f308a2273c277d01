"""Carrying the machine's commands out on drivers; the cache; an execution's life cycle."""
