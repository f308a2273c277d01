# Latency: the Adreno 630 of a Pixel 3. The source does not say whether it computed in float16, so
# relaxed models cost the same as others. All but `latency` is assumed.
format: 1
description: A phone GPU, for float models
type: GPU
runtime: GPU
feature_level: 4
supports:
  types: [TENSOR_FLOAT32, TENSOR_FLOAT16]
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, GROUPED_CONV_2D, TRANSPOSE_CONV_2D, FULLY_CONNECTED,
    AVERAGE_POOL_2D, MAX_POOL_2D, L2_POOL_2D, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
    ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, POW, ABS, NEG, EXP, LOG, SIN, SQRT, RSQRT, FLOOR,
    RELU, RELU1, RELU6, PRELU, ELU, HARD_SWISH, LOGISTIC, TANH, SOFTMAX, LOG_SOFTMAX,
    L2_NORMALIZATION, LOCAL_RESPONSE_NORMALIZATION, INSTANCE_NORMALIZATION,
    MEAN, REDUCE_SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD,
    RESHAPE, SQUEEZE, EXPAND_DIMS, TRANSPOSE, CONCATENATION, SPLIT, SLICE, STRIDED_SLICE, TILE,
    PAD, PAD_V2, DEPTH_TO_SPACE, SPACE_TO_DEPTH, BATCH_TO_SPACE_ND, SPACE_TO_BATCH_ND,
    CHANNEL_SHUFFLE]
  extensions: false
  max_rank: 4
  max_tensor: 256 MiB
  dynamic_shapes: false
  variable_weights: false
compute: {float16: true}
availability: {restart: 300 ms, watchdog: 2 s}
power: {active: 1.8 W, idle: 20 mW}

# These costs were fitted for the first release, and stay as they are.
latency:
  chip: GPU of a Pixel 3 (Adreno 630, 2018)
  per_invoke: 191.3 us
  per_operation: 2.829 us
  operation_floor: 39.38 us
  rates:
    float32:
      conv: 252.9 GOPS
      pointwise: 244.9 GOPS
      grouped: 255.8 GOPS
      depthwise: 63.29 GOPS
      dense: 128.1 GOPS
      pool: 17.81 GOPS
      elementwise: 18.36 GOPS
      nonlinear: 9.18 GOPS
      reduce: 9.18 GOPS
      movement: 18.36 GOPS
      epilogue: 76.94 GOPS
  channel_multiple: 32
  activation_bandwidth: 213.1 GB/s
  weight_bandwidth: 14.06 GB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 16.07 GB/s
  compile: {per_model: 100 ms, per_operation: 5 ms, weight_bandwidth: 200 MB/s}
  calibration:
    source: Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)
    measurements: 13
    error_percent: 7.3
    fitted: [operation_floor, rates.float32.pointwise]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, activation_bandwidth, 
        weight_bandwidth, rates.float32.conv, rates.float32.depthwise, rates.float32.pool, 
        rates.float32.nonlinear, rates.float32.movement, rates.float32.epilogue, channel_multiple, 
        on_chip_memory]
    assumed: [rates.float32.grouped, rates.float32.dense, rates.float32.elementwise, 
        rates.float32.reduce, compile.per_model, compile.per_operation, compile.weight_bandwidth]
    range:
      precisions: [float32]
      classes: [conv, pointwise, depthwise, pool, nonlinear, movement]
      operations: [31, 122]
      arithmetic: [44231611, 11538904571]
      activations: [7.632712 MB, 154.856776 MB]
      weights: [1.870372 MB, 95.277604 MB]
