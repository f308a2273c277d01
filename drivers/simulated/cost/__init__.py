"""The cost model: how long a step's work takes on a device at rest."""
