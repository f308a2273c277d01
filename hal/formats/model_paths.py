"""Telling a decoder's configuration from other models by its path, and naming a model."""

import re
from pathlib import Path

from hal.errors import BadInput
from hal.io.files import StrPath, read_text

CONFIG_NAME = "config.json"
_MAX_CONFIG_BYTES = 1 << 22
_CONFIG_KEYS = re.compile(r'"(model_type|num_hidden_layers|architectures)"\s*:')


def is_decoder(path: StrPath) -> bool:
    """Whether it is a folder with a `config.json`, or a JSON file with the keys of one."""
    file = config_file(path)
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    if file != Path(path):
        return True
    try:
        return bool(_CONFIG_KEYS.search(read_text(file, _MAX_CONFIG_BYTES)))
    except BadInput:
        return False


def config_file(path: StrPath) -> Path:
    """The file that a decoder's folder stands for. Any other path stands for itself."""
    return Path(path, CONFIG_NAME) if Path(path).is_dir() else Path(path)


def model_name(path: StrPath) -> str:
    """A file's stem, but for a `config.json`, which goes by its folder."""
    file = config_file(path)
    folder = file.parent if file.parent.name not in ("", "..") else file.parent.resolve()
    return folder.name if file.name.lower() == CONFIG_NAME else file.stem
