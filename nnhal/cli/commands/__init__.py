"""One module a command, listed in `nnhal/cli/app.py`. Each keeps its heavy imports inside it."""
