"""Sizes past which a scenario is refused."""

MAX_REQUESTS = 20_000_000
"""In one replication."""
MAX_OUTAGES = 1_000_000
"""Of one device, in one replication."""
MAX_REPLICATIONS = 1000
MAX_WAITS = 100_000
"""How often a scheduler may put off one request."""
MAX_TRACE_SPANS = 500_000
"""A longer trace is cut short, with a warning."""
