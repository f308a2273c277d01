"""Cases as folders of plain files, to be run anywhere by anything, and judged afterwards."""

from drivers.kit.folders.exporting import Exporter
from drivers.kit.folders.index import Index, read_index
from drivers.kit.folders.layers import export_layers
from drivers.kit.folders.verdicts import judge_folder

__all__ = ["Exporter", "Index", "export_layers", "judge_folder", "read_index"]
