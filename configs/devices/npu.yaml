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
  max_rank: 4
  max_kernel: 11
  max_stride: 4
  max_dilation: 8
  max_tensor: 64 MiB
  dynamic_shapes: false
  variable_weights: false
compute: {float16: true}
latency:
  per_invoke: 100 us
  rates: {int8: {conv: 30 TOPS, depthwise: 1 TOPS, default: 500 GOPS}}
  transfer_bandwidth: 8 GB/s
  compile: {per_model: 200 ms, per_operation: 5 ms, weight_bandwidth: 50 MB/s}
availability: {restart: 200 ms, watchdog: 1 s}
power: {active: 1.5 W, idle: 10 mW}
