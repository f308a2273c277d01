# The chip that `dsp` was fitted to. See dsp.yaml for what is measured and what assumed.
format: 1
extends: dsp
description: NNAPI on a Pixel 3, inferred to be its DSP
