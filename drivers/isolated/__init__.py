"""Any driver in a child process, where its crashes and hangs can do no harm."""

from drivers.isolated.child import Child
from drivers.isolated.driver import ChildDriver

__all__ = ["Child", "ChildDriver"]
