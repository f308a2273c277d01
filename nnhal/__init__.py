"""The front doors: the command line, the pytest plugin and the C library."""
