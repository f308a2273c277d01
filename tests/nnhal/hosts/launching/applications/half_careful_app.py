"""It guards the first of its two models only: `half_careful_app.py MODEL DELEGATE`."""

import sys
from contextlib import suppress

from litert_app import open_model

with suppress(ValueError, RuntimeError):
    detect = open_model(*sys.argv[1:])
    for number in range(6):
        detect(number)
open_model(*sys.argv[1:])(0)
