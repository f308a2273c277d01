"""Running an application with the plug-ins in place of its vendor's, and telling what it met."""

from nnhal.hosts.launching.benches import bench_for
from nnhal.hosts.launching.exploring import Exploration, explore
from nnhal.hosts.launching.in_process import InProcess
from nnhal.hosts.launching.running import run_attached, run_captured
from nnhal.hosts.launching.summary import Summary

__all__ = [
    "Exploration",
    "InProcess",
    "Summary",
    "bench_for",
    "explore",
    "run_attached",
    "run_captured",
]
