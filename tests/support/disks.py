"""A disk without room, for tests that cannot mount one."""

import resource
from contextlib import contextmanager


@contextmanager
def room_for(byte_count):
    """Meanwhile, no file of this process can grow past that size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
