"""Any driver in a child process, where its crashes and hangs can do no harm."""
