# Latency: 8-bit models through NNAPI on a Pixel 3. The source does not name the processor; that it
# was the Hexagon 685 DSP is an inference. All but `latency` is assumed.
format: 1
description: A phone DSP, for 8-bit models
type: ACCELERATOR
runtime: DSP
feature_level: 4
supports:
  types: [TENSOR_QUANT8_ASYMM, TENSOR_QUANT8_ASYMM_SIGNED]
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV_2D, FULLY_CONNECTED,
    AVERAGE_POOL_2D, MAX_POOL_2D, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
    ADD, SUB, MUL, MAXIMUM, MINIMUM, MEAN, L2_NORMALIZATION,
    RELU, RELU1, RELU6, HARD_SWISH, LOGISTIC, TANH, SOFTMAX,
    RESHAPE, SQUEEZE, TRANSPOSE, CONCATENATION, SPLIT, SLICE, STRIDED_SLICE, PAD,
    DEPTH_TO_SPACE, SPACE_TO_DEPTH]
  extensions: false
  max_rank: 4
  max_stride: 4
  max_tensor: 64 MiB
  dynamic_shapes: false
  variable_weights: false
availability: {restart: 500 ms, watchdog: 2 s}
power: {active: 600 mW, idle: 5 mW}

# These costs were fitted for the first release, and stay as they are.
latency:
  chip: DSP of a Pixel 3 (Hexagon 685, 2018)
  per_invoke: 1.469 ms
  per_operation: 9.299 us
  operation_floor: 5.556 us
  rates:
    int8:
      conv: 159.3 GOPS
      pointwise: 575.2 GOPS
      grouped: 301.3 GOPS
      depthwise: 48.33 GOPS
      dense: 150.7 GOPS
      pool: 8.871 GOPS
      elementwise: 11.09 GOPS
      nonlinear: 5.543 GOPS
      reduce: 5.543 GOPS
      movement: 10.84 GOPS
      epilogue: 46.06 GOPS
  channel_multiple: 32
  activation_bandwidth: 21.98 GB/s
  weight_bandwidth: 4.442 GB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 3.099 GB/s
  compile: {per_model: 30 ms, per_operation: 1 ms, weight_bandwidth: 100 MB/s}
  calibration:
    source: Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)
    measurements: 13
    error_percent: 8.1
    fitted: [weight_bandwidth]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, rates.int8.conv, rates.int8.pointwise, rates.int8.depthwise, 
        rates.int8.pool, rates.int8.nonlinear, rates.int8.movement, rates.int8.epilogue, 
        channel_multiple, on_chip_memory]
    assumed: [rates.int8.grouped, rates.int8.dense, rates.int8.elementwise, rates.int8.reduce, 
        compile.per_model, compile.per_operation, compile.weight_bandwidth]
    range:
      precisions: [int8]
      classes: [conv, pointwise, depthwise, pool, nonlinear, movement]
      operations: [31, 122]
      arithmetic: [44231611, 11538904571]
      activations: [1.908178 MB, 38.714194 MB]
      weights: [478.804 kB, 23.874052 MB]
