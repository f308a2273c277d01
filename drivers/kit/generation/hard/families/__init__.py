"""The themes of each family of operations, and recipes that keep their results fair at any size."""
