"""The operation table and the machinery that declarations are written with."""
