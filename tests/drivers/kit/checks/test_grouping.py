"""Failures are told by cause: what they share, and one small case."""

import numpy as np

from drivers.kit.checks.conditions import condition_for
from tests.support.kit_checks import run_default
from tests.support.kit_drivers import Altered


def wrong_when(operation, is_affected):
    def change(op, reference):
        run = reference(op)
        return (lambda *inputs: run(*inputs) + 1) if is_affected(op) else run

    return Altered(operation, change)


def groups_of(operation, is_affected):
    return run_default(wrong_when(operation, is_affected), f"{operation}/float32/[0-9]*").groups


def test_a_limit_is_named_and_the_case_is_shrunk_to_just_past_it():
    [group] = groups_of("CONV_2D", lambda op: op.args.filter.dims[3] > 16)

    [op] = group.outcome.case.model.operations
    assert group.condition == "channels > 16"
    assert (op.args.filter.dims[0], op.args.filter.dims[3]) == (1, 17)
    assert len(group.failures) > 3


def test_two_faults_in_one_operation_make_two_groups():
    groups = groups_of("CONV_2D", lambda op: op.args.layout == 1 or op.args.activation == 3)

    assert {group.condition for group in groups} == {"activation is RELU6", "layout is NCHW"}


def test_a_fault_in_every_case_has_no_condition():
    [group] = groups_of("NEG", lambda op: True)

    assert (group.condition, np.size(group.outcome.case.inputs[0])) == ("", 1)


def test_a_wrong_value_and_an_exception_are_different_causes():
    def change(op, reference):
        if op.args.activation == 1:
            raise ValueError(f"no RELU for {op.output.size} elements")
        return lambda x, y: x - y

    groups = run_default(Altered("ADD", change), "ADD/float32/[0-9]*").groups

    assert sorted("ValueError" in group.outcome.message for group in groups) == [False, True]


def test_what_one_failure_shares_with_half_of_the_passes_is_no_condition():
    passing = [{"layout": layout} for layout in ("NHWC", "NCHW") * 10]

    assert str(condition_for([{"layout": "NCHW"}], passing)) == ""
    assert str(condition_for([{"layout": "NCHW"}] * 12, passing)) == "layout is NCHW"


def test_the_remainder_of_a_tile_is_recognised():
    failing = [{"channels": count} for count in (3, 9, 20, 67, 12, 31, 129, 5)]
    passing = [{"channels": count} for count in (8, 16, 24, 64, 32, 8, 256, 72)]

    assert str(condition_for(failing, passing)) == "channels is no multiple of 8"
