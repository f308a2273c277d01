"""The named checks that `conform` and `fuzz` put a driver through."""
