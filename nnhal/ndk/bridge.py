"""Every `libneuralnetworks.so` imports `connect` from here, so this module cannot move."""

from nnhal.hosts.ndk.bridge import connect

__all__ = ["connect"]
