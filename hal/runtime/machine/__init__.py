"""The rules of order, fallback and recovery, with no clock and no I/O."""
