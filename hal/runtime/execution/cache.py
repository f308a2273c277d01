"""The compilation cache on disk. An entry is a checksum and a driver's opaque bytes."""

import hashlib
import json
from pathlib import Path

from hal.driver import Driver
from hal.errors import BadInput
from hal.io.files import read_bytes, write_file
from hal.model import limits
from hal.runtime.planning import Options, Step
from hal.runtime.warning import warn

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CacheEntry:
    """The place of one step in the cache. As on Android, the token stands for the model."""

    def __init__(self, options: Options, driver: Driver, step: Step) -> None:
        assert options.cache_dir is not None and options.cache_token is not None
        fields = [
            options.cache_token.hex(),
            step.operations,
            # `Runtime.run` sizes one model for its inputs, under one token.
            [operand.shape for operand in step.work.inputs],
            step.work.relaxed,
            driver.name,
            str(driver.version),
            options.preference,
            options.priority,
        ]
        self._key = hashlib.sha256(json.dumps(fields).encode()).hexdigest()
        self._path = Path(options.cache_dir, f"{self._key}.nnhal-cache")

    def load(self) -> bytes | None:
        """The driver's bytes, or None if the entry is missing or damaged."""
        try:
            contents = read_bytes(self._path, limits.MAX_MODEL_FILE_BYTES)
        except BadInput:
            return None
        checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        return payload if checksum == self._checksum(payload) else None

    def store(self, payload: bytes) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_file(self._path, self._checksum(payload) + payload)
        except (OSError, BadInput) as error:
            warn(f"the compilation was not cached: {error}")

    def _checksum(self, payload: bytes) -> bytes:
        # With the key in it, an entry copied to another's name is refused too.
        return hashlib.sha256(self._key.encode() + payload).digest()
