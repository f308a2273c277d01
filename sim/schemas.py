"""JSON Schemas of the files that users write, so that editors can complete them."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from drivers.command import CommandFile
from drivers.simulated.spec import Device, Platform
from hal.formats.json.records import ModelRecord
from hal.io.document import ANCHORS_PREFIX
from sim.metrics import DEVICE_METRICS, STREAM_METRICS
from sim.scenario import Scenario


class FileKind(StrEnum):
    DEVICE = "device"
    PLATFORM = "platform"
    SCENARIO = "scenario"
    MODEL = "model"
    COMMAND = "command"


_RECORDS: dict[FileKind, type[BaseModel]] = {
    FileKind.DEVICE: Device,
    FileKind.PLATFORM: Platform,
    FileKind.SCENARIO: Scenario,
    FileKind.MODEL: ModelRecord,
    FileKind.COMMAND: CommandFile,
}


def schema_of(kind: FileKind) -> dict[str, Any]:
    generator = _WholeFile if kind is FileKind.MODEL else _Overlay
    schema = _RECORDS[kind].model_json_schema(schema_generator=generator)
    if kind is FileKind.SCENARIO:
        _name_metrics(schema)
    if kind is not FileKind.MODEL:
        schema["patternProperties"] = {f"^{ANCHORS_PREFIX}": {}}
    return {"$schema": generator.schema_dialect, **schema, "title": f"nnhal {kind} file"}


def _name_metrics(schema: dict[str, Any]) -> None:
    """List the metrics under `expect`. Others stay allowed, for `device_share.NAME`."""
    metrics, _null = schema["properties"]["expect"]["additionalProperties"]["anyOf"]
    bounds, _null = metrics["additionalProperties"]["anyOf"]
    metrics["properties"] = dict.fromkeys(STREAM_METRICS | DEVICE_METRICS, bounds)


class _WholeFile(GenerateJsonSchema):
    """Describes files as they are written, where pydantic would describe them as they are held."""

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # Defaults are held in base units, which a file cannot use.
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        if schema.get("coerce_numbers_to_str"):
            return {"type": ["string", "number"]}
        return super().str_schema(schema)

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """Such a validator expands a shorthand: one item for a list, or a word for a mapping."""
        if written := schema.get("json_schema_input_schema"):
            return self.generate_inner(written)
        full = self.generate_inner(schema["schema"])
        short = full.get("items", {}) if full.get("type") == "array" else {"type": "string"}
        return {"anyOf": [full, short]}


class _Overlay(_WholeFile):
    """A YAML file can leave any key to a file that it extends."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return False

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """A null removes an entry, such as a device, that the other file has."""
        described = super().dict_schema(schema)
        if isinstance(entry := described.get("additionalProperties"), dict):
            described["additionalProperties"] = {"anyOf": [entry, {"type": "null"}]}
        return described
