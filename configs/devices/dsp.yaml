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
  max_rank: 4
  max_stride: 4
  max_tensor: 64 MiB
  dynamic_shapes: false
  variable_weights: false
latency:
  per_invoke: 1.5 ms
  rates: {int8: {conv: 400 GOPS, depthwise: 100 GOPS, default: 20 GOPS}}
  transfer_bandwidth: 4 GB/s
  compile: {per_model: 30 ms, per_operation: 1 ms, weight_bandwidth: 100 MB/s}
availability: {restart: 500 ms, watchdog: 2 s}
power: {active: 600 mW, idle: 5 mW}
