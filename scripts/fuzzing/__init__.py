"""Fuzzing nnhal's own readers of files: `python -m scripts.fuzzing READER FOLDER`."""
