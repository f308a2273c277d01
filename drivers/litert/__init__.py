"""A driver that runs models in LiteRT, on its own kernels or on a delegate."""
