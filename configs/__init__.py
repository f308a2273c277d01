"""The device, platform and scenario files that ship with nnhal."""
