"""Any driver in a child process, where its crashes and hangs can do no harm."""

from drivers.isolated.child import Child
from drivers.isolated.driver import ChildDriver
from drivers.isolated.guard import GuardedGroup, fate_of

__all__ = ["Child", "ChildDriver", "GuardedGroup", "fate_of"]
