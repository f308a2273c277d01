# Measured: `latency`, as its `calibration` says, through NNAPI. The source does not name the
# processor; that it was the Hexagon 685 DSP is an inference.
# Derived: the memory's bandwidth, and the operations and limits, from the README of TensorFlow
# Lite's Hexagon delegate. Assumed: the rest.
format: 1
description: The DSP of a Pixel 3, for 8-bit models
type: ACCELERATOR
runtime: DSP
feature_level: 4
supports:
  types: [TENSOR_QUANT8_ASYMM, TENSOR_QUANT8_ASYMM_SIGNED]
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV_2D, FULLY_CONNECTED,
    AVERAGE_POOL_2D, MAX_POOL_2D, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
    ADD, SUB, MUL, NEG, MAXIMUM, MINIMUM, MEAN, L2_NORMALIZATION, litert.REQUANTIZE,
    RELU, RELU6, HARD_SWISH, LOGISTIC, TANH, SOFTMAX,
    RESHAPE, TRANSPOSE, CONCATENATION, PACK, SPLIT, SLICE, STRIDED_SLICE, PAD, MIRROR_PAD,
    DEPTH_TO_SPACE, SPACE_TO_DEPTH]
  max_rank: 4
  limits:
    CONV_2D: {max_stride: 3}
    DEPTHWISE_CONV_2D: {max_stride: 3, max_kernel: 3}
    TRANSPOSE_CONV_2D: {max_stride: 3}
  dynamic_shapes: false
  variable_weights: false
availability: {restart: 500 ms, watchdog: 2 s}
power: {active: 600 mW, idle: 5 mW}
derived: [
  supports.types, supports.operations, supports.max_rank, supports.limits, latency.memory_bandwidth]

# The rest is written by scripts/fit_devices.py.
latency:
  chip: DSP of a Pixel 3 (Hexagon 685, 2018)
  per_invoke: 1.562 ms
  per_operation: 8.16 us
  operation_floor: 5.244 us
  per_matrix: 14 us
  rates:
    int8:
      conv: 153.3 GOPS
      pointwise: 997.3 GOPS
      grouped: 638.1 GOPS
      depthwise: 54.29 GOPS
      dense: 792.3 GOPS
      pool: 42.38 GOPS
      elementwise: 10.62 GOPS
      nonlinear: 5.347 GOPS
      reduce: 5.31 GOPS
      movement: 10.68 GOPS
      epilogue: 42.49 GOPS
      product: 791.3 GOPS
      normalize: 5.352 GOPS
      transpose: 5.345 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 16
  activation_bandwidth: 8.272 GB/s
  weight_bandwidth: 4.755 GB/s
  on_chip_memory: 0 B
  activation_memory: 16.777216 MB
  memory_bandwidth: 29.9 GB/s
  transfer_bandwidth: 2.242 GB/s
  compile: {per_model: 30 ms, per_operation: 1 ms, weight_bandwidth: 100 MB/s}
  uncertainty: 2.81
  calibration:
    source: Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)
    measurements: 13
    error_percent: 7.9
    fitted: [weight_bandwidth]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, rates.int8.conv, rates.int8.pointwise, rates.int8.depthwise, 
        rates.int8.pool, rates.int8.movement, rates.int8.epilogue, rates.int8.normalize, 
        channel_multiple, on_chip_memory, activation_memory]
    assumed: [per_matrix, rates.int8.grouped, rates.int8.dense, rates.int8.elementwise, 
        rates.int8.nonlinear, rates.int8.reduce, rates.int8.product, rates.int8.transpose, fusion, 
        packed_weights, compile.per_model, compile.per_operation, compile.weight_bandwidth]
    range:
      precisions: [int8]
      classes: [conv, pointwise, depthwise, pool, nonlinear, movement]
      operations: [30, 121]
      arithmetic: [31214523, 11460575739]
      activations: [1.220034 MB, 36.995634 MB]
      weights: [478.804 kB, 23.874052 MB]
