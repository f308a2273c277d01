"""The reference kernels, by family. The registry imports every module here."""
