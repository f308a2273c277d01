# Measured: `latency`, as its `calibration` says. The source does not say whether the GPU computed in
# float16, so relaxed models cost the same as others.
# Derived: the memory's bandwidth, and the operations and types, from the README of TensorFlow Lite's
# GPU delegate, which made the measurements. Assumed: the rest.
format: 1
description: The GPU of a Pixel 3, for float models
type: GPU
runtime: GPU
feature_level: 4
supports:
  types: [TENSOR_FLOAT32, TENSOR_FLOAT16]
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV_2D, FULLY_CONNECTED, LSTM,
    AVERAGE_POOL_2D, MAX_POOL_2D, RESIZE_BILINEAR,
    ADD, SUB, MUL, MAXIMUM, MINIMUM, EXP, RELU, RELU6, PRELU, LOGISTIC, SOFTMAX,
    RESHAPE, CONCATENATION, STRIDED_SLICE, PAD]
  max_rank: 4
  dynamic_shapes: false
  variable_weights: false
compute: {float16: true}
availability: {restart: 300 ms, watchdog: 2 s}
power: {active: 1.8 W, idle: 20 mW}
derived: [supports.types, supports.operations, latency.memory_bandwidth]

# The rest is written by scripts/fit_devices.py.
latency:
  chip: GPU of a Pixel 3 (Adreno 630, 2018)
  per_invoke: 174.5 us
  per_operation: 2.588 us
  operation_floor: 41.22 us
  per_matrix: 7.058 us
  rates:
    float32:
      conv: 249 GOPS
      pointwise: 247.2 GOPS
      grouped: 262.1 GOPS
      depthwise: 52.81 GOPS
      dense: 254.6 GOPS
      pool: 119.2 GOPS
      elementwise: 29.81 GOPS
      nonlinear: 14.91 GOPS
      reduce: 14.91 GOPS
      movement: 29.81 GOPS
      epilogue: 119.7 GOPS
      product: 254.6 GOPS
      normalize: 14.91 GOPS
      transpose: 14.91 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 32
  activation_bandwidth: 321.5 GB/s
  weight_bandwidth: 12.6 GB/s
  on_chip_memory: 0 B
  activation_memory: 16.777216 MB
  memory_bandwidth: 29.9 GB/s
  transfer_bandwidth: 11.84 GB/s
  compile: {per_model: 100 ms, per_operation: 5 ms, weight_bandwidth: 200 MB/s}
  uncertainty: 1.24
  calibration:
    source: Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)
    measurements: 13
    error_percent: 7.5
    fitted: [rates.float32.pointwise]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, weight_bandwidth, rates.float32.conv, rates.float32.depthwise, 
        rates.float32.pool, rates.float32.movement, rates.float32.epilogue, rates.float32.normalize, 
        channel_multiple, on_chip_memory, activation_memory]
    assumed: [per_matrix, rates.float32.grouped, rates.float32.dense, rates.float32.elementwise, 
        rates.float32.nonlinear, rates.float32.reduce, rates.float32.product, 
        rates.float32.transpose, fusion, packed_weights, compile.per_model, compile.per_operation, 
        compile.weight_bandwidth]
    range:
      precisions: [float32]
      classes: [conv, pointwise, depthwise, pool, nonlinear, movement]
      operations: [30, 121]
      arithmetic: [44231611, 11538904571]
      activations: [7.632712 MB, 154.856776 MB]
      weights: [1.870372 MB, 95.277604 MB]
