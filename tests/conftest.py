import os
import warnings
from dataclasses import dataclass
from json import loads

# The tests' matrices are small, and BLAS threads only fight the test workers for cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from nnhal.cli import main
from tests.support.fields import command_of, described_paths

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return loads(self.stdout)


@pytest.fixture
def cli(capsys):
    """Run the `nnhal` command in this process. The manual must describe any JSON that it prints."""

    def run(*given):
        arguments = [str(argument) for argument in given]
        with pytest.raises(SystemExit) as exit, warnings.catch_warnings():
            warnings.simplefilter("default")
            main(arguments)
        outcome = Outcome(exit.value.code or 0, *capsys.readouterr())
        if "--json" in arguments and outcome.stdout.startswith("{"):
            described_paths(command_of(arguments), outcome.json)
        return outcome

    return run
