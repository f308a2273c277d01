import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from sim.schemas import FileKind, schema_of
from tests.support.shared import shared

ROOT = Path(__file__).resolve().parents[2]


def validate(document, kind):
    jsonschema.validate(document, schema_of(FileKind(kind)))


@pytest.mark.parametrize("kind", FileKind)
def test_the_published_schema_is_current(cli, kind):
    published = json.loads((ROOT / f"docs/schemas/{kind}.json").read_text())
    assert published == cli("schema", kind).json, "run `make generated`"


@pytest.mark.parametrize("kind", ["device", "platform", "scenario"])
def test_the_shipped_files_fit_their_schema(kind):
    files = list((ROOT / f"configs/{kind}s").glob("*.yaml"))
    assert files
    for file in files:
        validate(YAML(typ="safe").load(file), kind)


def test_the_acceptance_files_fit_their_schema():
    validate(json.loads(shared("acceptance/chain.json").read_text()), "model")
    for file in shared("acceptance").glob("*.yaml"):
        validate(YAML(typ="safe").load(file), "scenario")


def test_a_removed_device_and_a_holder_of_anchors_fit():
    validate({"x-usual": {"cores": 2}, "extends": "phone", "devices": {"gpu": None}}, "platform")


@pytest.mark.parametrize("device", [{"latncy": {}}, {"latency": {"per_invoke": 5}}])
def test_a_misspelt_key_and_a_missing_unit_do_not_fit(device):
    with pytest.raises(jsonschema.ValidationError):
        validate({"devices": {"npu": device}}, "platform")
