# Nothing was measured on this GPU: its costs are typical of its data sheet.
# Derived: the memory's bandwidth, and the operations, as Qualcomm's delegate documents one list for
# the GPU and the NPU. Assumed: the rest, with the peak, which the vendor does not publish: 1,536
# lanes at 903 MHz.
format: 1
extends: galaxy-s24-npu
description: The GPU of a Galaxy S24, for float models
type: GPU
runtime: GPU
supports:
  types: [TENSOR_FLOAT32, TENSOR_FLOAT16]
  float32: always
  max_rank: 4
datasheet:
  compute: {float32: 2.77 TFLOPS}
  memory_bandwidth: 76.8 GB/s
latency:
  chip: GPU of a Galaxy S24 (Adreno 750, 2024)
  compile: {per_model: 100 ms, per_operation: 5 ms, weight_bandwidth: 200 MB/s}
availability: {restart: 300 ms}
power: {active: 4 W, idle: 20 mW}
derived: [supports.types, supports.operations, datasheet.memory_bandwidth]
