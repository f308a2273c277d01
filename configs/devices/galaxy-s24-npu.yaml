# Measured: `latency`, as its `calibration` says, by the vendor, so a best case.
# Derived: the memory's bandwidth; the operations, from the list of LiteRT's Qualcomm compiler
# (Qualcomm_QNN_Compiler.md), with the forms that it reshapes or splits; and the rank, from Qualcomm's
# "QNN HTP Op Support Revision History". Assumed: the rest.
format: 1
description: The NPU of a Galaxy S24, for quantised, float16 and relaxed float32 models
type: ACCELERATOR
runtime: NPU
feature_level: 7
supports:
  float32: relaxed
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, GROUPED_CONV_2D, TRANSPOSE_CONV_2D, litert.CONV_3D,
    FULLY_CONNECTED, BATCH_MATMUL,
    AVERAGE_POOL_2D, MAX_POOL_2D, L2_POOL_2D, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
    ADD, SUB, MUL, DIV, POW, MAXIMUM, MINIMUM, litert.UNSHIFTED_ADD, litert.UNSHIFTED_SUB,
    litert.FLOOR_DIV, litert.SQUARE, litert.SQUARED_DIFFERENCE,
    ABS, NEG, EXP, LOG, SIN, SQRT, RSQRT, FLOOR, litert.COS, litert.CEIL, litert.ROUND, litert.SIGN,
    RELU, RELU1, RELU6, PRELU, ELU, HARD_SWISH, LOGISTIC, TANH,
    litert.RELU_0_TO_1, litert.LEAKY_RELU, litert.GELU, SOFTMAX, L2_NORMALIZATION,
    EQUAL, NOT_EQUAL, GREATER, GREATER_EQUAL, LESS, LESS_EQUAL,
    LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, SELECT, litert.SELECT_V2,
    MEAN, REDUCE_SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_ALL, REDUCE_ANY, ARGMAX, ARGMIN,
    TOPK_V2, litert.TOPK_V2, litert.CUMSUM,
    CAST, QUANTIZE, DEQUANTIZE, litert.REQUANTIZE,
    RESHAPE, SQUEEZE, EXPAND_DIMS, TRANSPOSE, CHANNEL_SHUFFLE, DEPTH_TO_SPACE, SPACE_TO_DEPTH,
    CONCATENATION, PACK, litert.UNPACK, SPLIT, litert.SPLIT_V, SLICE, STRIDED_SLICE,
    litert.STRIDED_SLICE, REVERSE, TILE, litert.BROADCAST_TO, litert.DYNAMIC_UPDATE_SLICE,
    PAD, PAD_V2, litert.PADV2, MIRROR_PAD,
    GATHER, litert.GATHER, litert.GATHER_ND, EMBEDDING_LOOKUP]
  fuses: [GELU, RMS_NORM]
  max_rank: 5
  merge_axes: true
  dynamic_shapes: false
compute: {float16: true}
availability: {restart: 200 ms, watchdog: 10 s}
power: {active: 1.5 W, idle: 10 mW}
derived: [supports.operations, supports.fuses, supports.max_rank, latency.memory_bandwidth]

# The rest is written by scripts/fit_devices.py.
latency:
  chip: NPU of a Galaxy S24 (Snapdragon 8 Gen 3, 2024)
  per_invoke: 23.02 us
  per_operation: 62 ns
  operation_floor: 1.789 us
  per_matrix: 1.957 us
  rates:
    float32:
      conv: 17.33 TOPS
      pointwise: 21.97 TOPS
      grouped: 8.171 TOPS
      depthwise: 956.3 GOPS
      dense: 19.91 TOPS
      pool: 208.3 GOPS
      elementwise: 23.5 GOPS
      nonlinear: 20.27 GOPS
      reduce: 29.54 GOPS
      movement: 38.2 GOPS
      epilogue: 205.9 GOPS
      product: 19.1 TOPS
      normalize: 17.44 GOPS
      transpose: 20.2 GOPS
    float16:
      conv: 22.58 TOPS
      pointwise: 33.81 TOPS
      grouped: 11.21 TOPS
      depthwise: 1.495 TOPS
      dense: 31.58 TOPS
      pool: 299.2 GOPS
      elementwise: 22.74 GOPS
      nonlinear: 36.79 GOPS
      reduce: 45.07 GOPS
      movement: 43.43 GOPS
      epilogue: 302.2 GOPS
      product: 26.36 TOPS
      normalize: 19.19 GOPS
      transpose: 45.02 GOPS
    int8:
      conv: 88.74 TOPS
      pointwise: 104.9 TOPS
      grouped: 32.46 TOPS
      depthwise: 4.361 TOPS
      dense: 90.83 TOPS
      pool: 977.7 GOPS
      elementwise: 134 GOPS
      nonlinear: 92.42 GOPS
      reduce: 134.7 GOPS
      movement: 189.4 GOPS
      epilogue: 944.9 GOPS
      product: 87.09 TOPS
      normalize: 79.53 GOPS
      transpose: 65.64 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 32
  activation_bandwidth: 2.045 TB/s
  weight_bandwidth: 75.19 GB/s
  on_chip_memory: 0 B
  activation_memory: 8.388608 MB
  memory_bandwidth: 76.8 GB/s
  transfer_bandwidth: 8.819 GB/s
  compile: {per_model: 200 ms, per_operation: 5 ms, weight_bandwidth: 50 MB/s}
  uncertainty: 1.31
  calibration:
    source: Qualcomm AI Hub Models (Qualcomm Technologies, Inc.)
    measurements: 48
    error_percent: 12.0
    fitted: [transfer_bandwidth, per_matrix, weight_bandwidth, rates.float16.conv, 
        rates.float16.elementwise, rates.float16.normalize, rates.int8.transpose]
    unidentified: [per_invoke, per_operation, operation_floor, activation_bandwidth, 
        rates.float32.elementwise, rates.float32.movement, rates.float16.pointwise, 
        rates.float16.grouped, rates.float16.depthwise, rates.float16.dense, rates.float16.pool, 
        rates.float16.nonlinear, rates.float16.reduce, rates.float16.movement, 
        rates.float16.epilogue, rates.float16.product, rates.float16.transpose, rates.int8.conv, 
        rates.int8.pointwise, rates.int8.grouped, rates.int8.dense, rates.int8.pool, 
        rates.int8.elementwise, rates.int8.reduce, rates.int8.movement, rates.int8.epilogue, 
        channel_multiple, on_chip_memory, activation_memory]
    assumed: [rates.float32.conv, rates.float32.pointwise, rates.float32.grouped, 
        rates.float32.depthwise, rates.float32.dense, rates.float32.pool, rates.float32.nonlinear, 
        rates.float32.reduce, rates.float32.epilogue, rates.float32.product, rates.float32.normalize,
      rates.float32.transpose, rates.int8.depthwise, rates.int8.nonlinear, rates.int8.product, 
        rates.int8.normalize, fusion, packed_weights, compile.per_model, compile.per_operation, 
        compile.weight_bandwidth]
    range:
      precisions: [float16, int8]
      classes: [conv, pointwise, grouped, depthwise, dense, pool, elementwise, nonlinear, reduce, 
          movement]
      operations: [5, 781]
      arithmetic: [178972384, 345550788864]
      activations: [14.155776 MB, 3.962356736 GB]
      weights: [33.696 kB, 220.01242 MB]
