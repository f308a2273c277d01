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
  max_rank: 4
  max_tensor: 256 MiB
  dynamic_shapes: false
  variable_weights: false
compute: {float16: true}
latency:
  per_invoke: 800 us
  operation_floor: 25 us
  rates: {float32: {conv: 250 GOPS, depthwise: 60 GOPS, default: 20 GOPS}}
  transfer_bandwidth: 8 GB/s
  compile: {per_model: 100 ms, per_operation: 5 ms, weight_bandwidth: 200 MB/s}
availability: {restart: 300 ms, watchdog: 2 s}
power: {active: 1.8 W, idle: 20 mW}
