"""Studies in virtual time: scenarios, sweeps and calibration."""
