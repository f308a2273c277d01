"""Fitting a device's cost model to measurements, and predicting with it."""

from sim.calibration.calibration import Calibration, HeldOut, calibrate
from sim.calibration.measurements import Measurement, read_measurements
from sim.calibration.prediction import predict
from sim.calibration.profiles import read_profile
from sim.calibration.timing import time_driver

__all__ = [
    "Calibration",
    "HeldOut",
    "Measurement",
    "calibrate",
    "predict",
    "read_measurements",
    "read_profile",
    "time_driver",
]
