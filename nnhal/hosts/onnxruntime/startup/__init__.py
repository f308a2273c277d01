"""What `nnhal exec` puts on an application's PYTHONPATH. It imports nothing of nnhal."""
