"""Fitting a device's cost model to measurements, and predicting with it."""

from sim.calibration.calibration import Calibration, HeldOut, calibrate
from sim.calibration.decoder_prediction import GenerationTime, predict_generation
from sim.calibration.measurements import Measurement
from sim.calibration.prediction import predict
from sim.calibration.profiles import read_profile
from sim.calibration.tables import read_measurements
from sim.calibration.timing import time_driver

__all__ = [
    "Calibration",
    "GenerationTime",
    "HeldOut",
    "Measurement",
    "calibrate",
    "predict",
    "predict_generation",
    "read_measurements",
    "read_profile",
    "time_driver",
]
