# The chip that `npu` was fitted to. See npu.yaml for what is measured and what assumed.
format: 1
extends: npu
description: The NPU of a Galaxy S24
