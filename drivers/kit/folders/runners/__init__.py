"""Scripts that run exported cases, and need no nnhal. An export holds a copy of its own."""
