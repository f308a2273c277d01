import os
import subprocess
import sys

import numpy as np
import pytest

from drivers import CpuDriver
from hal import (
    Driver,
    ModelBuilder,
    Operand,
    OperandType,
    OperationType,
    Runtime,
    Supported,
    UnsupportedOperation,
    interpret,
)
from tests.support.devices import placed

EXTENSION = """
import numpy as np
from drivers import kernel
from hal import Operand, Rules, operation

@operation("acme.SCALE")
def scale(rules: Rules, x: Operand, factor: float = 1.0):
    rules.output_like(x)
    return x.dims

@kernel("acme.SCALE")
def scale_kernel(op, arithmetic):
    return lambda x: x * op.args.factor
"""


def test_an_installed_extension_reaches_the_builder_files_and_the_command(tmp_path):
    (tmp_path / "acme_ops.py").write_text(EXTENSION)
    (record := tmp_path / "acme_ops-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: acme-ops\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[nnhal.operations]\nacme = acme_ops\n")
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    build = (
        "import acme_ops, hal; b = hal.ModelBuilder();"
        "hal.write_model(b.build(b.acme_scale(b.input([2]), factor=3)), 'm.json')"
    )
    run = ["-m", "nnhal", "run", "m.json", "--input", "x.npy", "--output", "y.npz"]

    for arguments in (["-c", build], run):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)

    assert np.load(tmp_path / "y.npz")["arr_0"].tolist() == [3, 6]


class Vendor(Driver):
    name = "vendor"

    def supports(self, op):
        return Supported()

    def prepare(self, model):
        return interpret(model, {OperationType.OEM_OPERATION: lambda operands: operands[0][::-1]})


def test_an_oem_operation_is_declined_by_the_cpu_and_runs_on_its_vendors_driver():
    blob = OperandType.TENSOR_OEM_BYTE
    b = ModelBuilder()
    model = b.build(b.oem_operation([b.input((3,), blob)], outputs=[Operand(blob, (3,))]))

    with pytest.raises(UnsupportedOperation, match="OEM_OPERATION has no reference kernel"):
        Runtime([CpuDriver()]).plan(model)
    result = Runtime([Vendor(), CpuDriver()]).run(model, [1, 2, 3])
    assert (placed(result), result.outputs[0].tolist()) == ([("vendor", [0])], [3, 2, 1])
