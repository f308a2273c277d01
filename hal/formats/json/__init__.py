"""nnhal's own JSON model format."""
