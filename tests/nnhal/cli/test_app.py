"""What every command shares."""

import json

import pytest

from hal import HalError
from nnhal.cli import main


@pytest.mark.parametrize(
    ("arguments", "is_json"), [(["--json"], True), (["--platform", "--json"], False)]
)
def test_a_failure_is_json_only_if_that_was_a_flag(monkeypatch, capsys, arguments, is_json):
    def fail(*_, **__):
        raise HalError("it broke")

    monkeypatch.setattr("drivers.loading.load_platform", fail)

    with pytest.raises(SystemExit, match="1"):
        main(["devices", *arguments])

    printed = capsys.readouterr().out
    assert json.loads(printed)["error"]["message"] == "it broke" if is_json else not printed
