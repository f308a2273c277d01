"""`compare`: finding where a driver leaves the oracle in a real model."""
