"""Making seeded cases from the operation table."""
