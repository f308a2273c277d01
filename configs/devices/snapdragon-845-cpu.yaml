# The chip that `cpu` was fitted to. See cpu.yaml for what is measured and what assumed.
format: 1
extends: cpu
description: Four CPU threads of a Pixel 3
