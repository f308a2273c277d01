"""Which device takes what: selection, pins, placement, steps and explanations."""
