# The chip that `gpu` was fitted to. See gpu.yaml for what is measured and what assumed.
format: 1
extends: gpu
description: The GPU of a Pixel 3
