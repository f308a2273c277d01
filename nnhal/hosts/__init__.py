"""What other programs load, and the one session that they share."""

from nnhal.hosts.buffers import as_tensor, bytes_at, fitted, snapshot
from nnhal.hosts.messages import report, report_error
from nnhal.hosts.session import Exiting, Session, attach, close_session, current_session

__all__ = [
    "Exiting",
    "Session",
    "as_tensor",
    "attach",
    "bytes_at",
    "close_session",
    "current_session",
    "fitted",
    "report",
    "report_error",
    "snapshot",
]
