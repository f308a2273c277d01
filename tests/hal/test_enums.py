import json

import pytest

import hal
from hal import ErrorStatus, InvalidModel, OperandType, OperationType, declaration_of
from hal.operations.table import declarations
from hal.operations.type_sets import level_of_type
from tests.support.shared import shared


@pytest.fixture(scope="module")
def spec():
    return json.loads(shared("spec/enums.json").read_text())


@pytest.mark.parametrize(
    "name",
    [
        "OperationType",
        "OperandType",
        "OperandLifeTime",
        "FusedActivationFunc",
        "DeviceType",
        "DeviceStatus",
        "ErrorStatus",
        "ResultCode",
        "ExecutionPreference",
        "Priority",
        "FeatureLevel",
        "PaddingCode",
    ],
)
def test_values_are_androids(spec, name):
    ours = {
        member.name: member.value for member in getattr(hal, name) if member.value // 10000 == 0
    }
    levels = {m.name: m.value for m in hal.FeatureLevel} if name == "FeatureLevel" else {}
    assert ours | levels == spec["NdkDeviceTypeCode" if name == "DeviceType" else name]


def test_first_feature_levels_are_androids(spec):
    levels = {d.name: d.level for d in declarations() if d.kind == "nnapi"}
    assert levels == spec["operation_min_level"]
    types = spec["operand_type_min_level"]
    assert {name: level_of_type(OperandType[name]) for name in types} == types


@pytest.mark.parametrize(
    ("code", "name"),
    [(3, "CONV_2D"), (10000, "OEM_OPERATION"), (50000, "CAST_EX"), (50003, "TENSORFLOW_MAX_EX")],
)
def test_lookup_works_across_the_three_ranges(code, name):
    for spelling in (code, name, name.lower(), f"ANEURALNETWORKS_{name}"):
        assert declaration_of(spelling).type is OperationType(code)


@pytest.mark.parametrize("code", [-1, 106, 9999, 10001, 49999, 50004])
def test_codes_in_the_gaps_are_refused(code):
    with pytest.raises(InvalidModel, match=f"no operation has the code {code}"):
        declaration_of(code)


def test_statuses_map_to_the_ndks_codes():
    assert [status.result_code for status in ErrorStatus] == [0, 9, 5, 8, 4, 10, 11, 12, 13]
