"""Any driver in a child process, where its crashes and hangs can do no harm."""

from drivers.isolated.child import Child
from drivers.isolated.driver import ChildDriver
from drivers.isolated.guard import GuardedGroup, fate_of
from drivers.isolated.named import NamedCode

__all__ = ["Child", "ChildDriver", "GuardedGroup", "NamedCode", "fate_of"]
