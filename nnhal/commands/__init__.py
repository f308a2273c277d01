"""One module a command. Each keeps its heavy imports inside the command."""
