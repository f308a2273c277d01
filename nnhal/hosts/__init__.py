"""What other programs load, and the one session that they share."""
