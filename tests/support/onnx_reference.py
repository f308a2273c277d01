"""ONNX's own evaluator on the files that nnhal writes, which shows whether those are right."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from hal import Driver, Supported
from hal.formats.onnx.writing import model_to_onnx
from tests.support.kit_drivers import Function


class OnnxReference(Driver):
    name = "onnx-reference"

    def supports(self, op):
        return Supported()

    def prepare(self, model):
        evaluator = ReferenceEvaluator(model_to_onnx(model))

        def execute(inputs):
            feeds = dict(zip(evaluator.input_names, inputs, strict=True))
            with np.errstate(all="ignore"):
                return [np.asarray(output) for output in evaluator.run(None, feeds)]

        return Function(execute)
