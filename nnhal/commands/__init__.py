"""One module a command, listed in `nnhal/cli.py`. Each keeps its heavy imports inside it."""
