"""A driver for a simulated device's `compute`, with the moods that a user's own may have."""

from drivers import CpuDriver
from hal import DeviceError, DeviceStatus, Driver, ErrorStatus, Supported, Unsupported, interpret


class Moody(Driver):
    name = "moody"

    def __init__(self, status="AVAILABLE", declines=(), refuses=(), code="GENERAL_FAILURE"):
        """It `declines` some operations when asked, and `refuses` others only when preparing."""
        self.state = DeviceStatus[status]
        self.declines, self.refuses, self.code = declines, refuses, ErrorStatus[code]

    def status(self):
        return self.state

    def supports(self, op):
        return Unsupported("not today") if op.type.name in self.declines else Supported()

    def prepare(self, model):
        if any(op.type.name in self.refuses for op in model.operations):
            raise DeviceError("the compiler gave up", code=self.code)
        return CpuDriver().prepare(model)


class Doubling(Moody):
    """Its RELU is always wrong."""

    def prepare(self, model):
        return interpret(model, {"RELU": lambda x: 2 * x.clip(0)})
