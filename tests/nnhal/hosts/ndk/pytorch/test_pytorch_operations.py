"""Single operations, as PyTorch's converter emits them."""

import pytest
import torch
from torch import nn as layers
from torch.backends._nnapi.prepare import convert_model_to_nnapi
from torch.nn import functional

pytestmark = [
    pytest.mark.usefixtures("nn"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning"),
]

torch.manual_seed(0)
torch.backends.quantized.engine = "qnnpack"
CONSTANT = torch.randn(1, 4, 6, 6)
quantized = torch.ops.quantized

EITHER_TYPE = {
    "average": lambda x: functional.avg_pool2d(x, 3, 2),
    "global_average": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "maximum": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "upsample_to": lambda x: functional.interpolate(x, size=(9, 12)),
    "upsample_by": lambda x: functional.interpolate(x, scale_factor=1.5),
    "relu": torch.relu,
    "concatenate": lambda x: torch.cat([x, x], 1),
    "detach": lambda x: x.detach().relu(),
}
FLOAT = {
    "add": lambda x: x + x.relu(),
    "subtract": lambda x: x - x.relu(),
    "multiply": lambda x: x * x,
    "divide": lambda x: x / x.sigmoid(),
    "add_constant": lambda x: x + CONSTANT,
    "relu6": lambda x: functional.hardtanh(x, 0.0, 6.0),
    "relu1": functional.hardtanh,
    "mean": lambda x: x.mean([2, 3], keepdim=True),
    "prelu": layers.PReLU(),
    "transposed_convolution": layers.ConvTranspose2d(4, 3, 3),
    "strided_without_bias": layers.Conv2d(4, 8, 3, 2, 1, bias=False),
    "depthwise": layers.Conv2d(4, 4, 3, groups=4),
}
CHANNELS_LAST_FLOAT = {"quantize": lambda x: torch.quantize_per_tensor(x, 0.03, 100, torch.quint8)}
CHANNELS_FIRST_FLOAT = {
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "reshape": lambda x: x.reshape(2, -1),
    "flatten": lambda x: x.flatten(1),
    "unsqueeze": lambda x: x.flatten(1).unsqueeze(1),
    "slice": lambda x: x[:, 1:3, 1:5:2],
    "linear": layers.Sequential(layers.Flatten(), layers.Linear(144, 5)),
}
QUANTIZED = {
    "quantized_add": lambda x: quantized.add(x, x, 0.05, 120),
    "quantized_add_relu": lambda x: quantized.add_relu(x, x, 0.05, 0),
    "quantized_multiply": lambda x: quantized.mul(x, x, 0.04, 10),
    "dequantize": torch.dequantize,
    "quantized_sigmoid": torch.sigmoid,
}
CASES = [
    pytest.param(function, eight_bit, channels_last, id=f"{name}-{eight_bit=}-{channels_last=}")
    for table, types, layouts in [
        (EITHER_TYPE, (False, True), (False, True)),
        (FLOAT, (False,), (False, True)),
        (CHANNELS_FIRST_FLOAT, (False,), (False,)),
        (CHANNELS_LAST_FLOAT, (False,), (True,)),
        (QUANTIZED, (True,), (False, True)),
    ]
    for name, function in table.items()
    for eight_bit in types
    for channels_last in layouts
]


class Applied(layers.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(("function", "eight_bit", "channels_last"), CASES)
def test_an_operation_agrees_with_eager_pytorch(function, eight_bit, channels_last):
    x = 2 * torch.randn(1, 4, 6, 6, generator=torch.Generator().manual_seed(1))
    if eight_bit:
        x = torch.quantize_per_tensor(x, 0.03, 128, torch.quint8)
    if channels_last:
        x = x.contiguous(memory_format=torch.channels_last)
        x.nnapi_nhwc = True
    module = Applied(function).eval()

    with torch.no_grad():
        actual, expected = convert_model_to_nnapi(torch.jit.trace(module, x), x)(x), module(x)

    if expected.is_quantized:
        torch.testing.assert_close(actual.int_repr(), expected.int_repr(), rtol=0, atol=1)
    else:
        torch.testing.assert_close(actual, expected)
