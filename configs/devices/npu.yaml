# Latency: the Hexagon NPU of a Snapdragon 8 Gen 3 (Galaxy S24), from the vendor's own figures,
# which are a best case. All but `latency` is assumed.
format: 1
description: A phone NPU, for 8-bit, float16 and relaxed float32 models
type: ACCELERATOR
runtime: NPU
feature_level: 6
supports:
  types: [TENSOR_QUANT8_ASYMM, TENSOR_QUANT8_ASYMM_SIGNED, TENSOR_FLOAT16, TENSOR_FLOAT32]
  float32: relaxed
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, GROUPED_CONV_2D, TRANSPOSE_CONV_2D, FULLY_CONNECTED,
    AVERAGE_POOL_2D, MAX_POOL_2D, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
    ADD, SUB, MUL, MAXIMUM, MINIMUM, MEAN, REDUCE_SUM, REDUCE_MAX, QUANTIZE, DEQUANTIZE,
    RELU, RELU1, RELU6, PRELU, HARD_SWISH, LOGISTIC, TANH, SOFTMAX,
    RESHAPE, SQUEEZE, EXPAND_DIMS, TRANSPOSE, CONCATENATION, PACK, SPLIT, SLICE, STRIDED_SLICE,
    PAD, PAD_V2, DEPTH_TO_SPACE, SPACE_TO_DEPTH, CHANNEL_SHUFFLE]
  extensions: false
  max_rank: 4
  max_kernel: 32
  max_stride: 4
  max_dilation: 8
  max_tensor: 64 MiB
  dynamic_shapes: false
  variable_weights: false
compute: {float16: true}
availability: {restart: 200 ms, watchdog: 1 s}
power: {active: 1.5 W, idle: 10 mW}

# These costs were fitted for the first release, and stay as they are.
latency:
  chip: NPU of a Galaxy S24 (Snapdragon 8 Gen 3, 2024)
  per_invoke: 80.6 us
  per_operation: 65 ns
  operation_floor: 124 ns
  rates:
    int8:
      conv: 65.61 TOPS
      depthwise: 2 TOPS
      pointwise: 43.5 TOPS
      grouped: 49.75 TOPS
      dense: 52.13 TOPS
      pool: 394.3 GOPS
      elementwise: 540.5 GOPS
      nonlinear: 1 TOPS
      reduce: 425.3 GOPS
      movement: 190.6 GOPS
      epilogue: 2.858 TOPS
    float32:
      conv: 22.74 TOPS
      depthwise: 1.436 TOPS
      pointwise: 24.79 TOPS
      grouped: 23.65 TOPS
      dense: 23.09 TOPS
      pool: 174.4 GOPS
      elementwise: 204.2 GOPS
      nonlinear: 205.1 GOPS
      reduce: 188.5 GOPS
      movement: 71.67 GOPS
      epilogue: 569.3 GOPS
  channel_multiple: 64
  activation_bandwidth: 770.8 GB/s
  weight_bandwidth: 146.2 GB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 279 GB/s
  compile: {per_model: 200 ms, per_operation: 5 ms, weight_bandwidth: 50 MB/s}
  calibration:
    source: Qualcomm AI Hub Models (Qualcomm Technologies, Inc.)
    measurements: 29
    error_percent: 12.6
    fitted: [weight_bandwidth, rates.float32.conv]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, rates.float32.pointwise, rates.float32.grouped, 
        rates.float32.depthwise, rates.float32.dense, rates.float32.pool, rates.float32.elementwise, 
        rates.float32.nonlinear, rates.float32.reduce, rates.float32.movement, 
        rates.float32.epilogue, rates.int8.conv, rates.int8.pointwise, rates.int8.grouped, 
        rates.int8.dense, rates.int8.pool, rates.int8.elementwise, rates.int8.reduce, 
        rates.int8.movement, rates.int8.epilogue, channel_multiple, on_chip_memory]
    assumed: [rates.int8.depthwise, rates.int8.nonlinear, compile.per_model, compile.per_operation, 
        compile.weight_bandwidth]
    range:
      precisions: [float32, int8]
      classes: [conv, pointwise, grouped, depthwise, dense, pool, elementwise, nonlinear, reduce, 
          movement]
      operations: [9, 508]
      arithmetic: [362881408, 42764341760]
      activations: [26.014208 MB, 905.969664 MB]
      weights: [33.84 kB, 354.759776 MB]
