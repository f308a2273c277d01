# Latency: fitted to Rockchip's own figures for six 8-bit decoders under its RKLLM runtime, which
# uses the NPU's three cores as one. The rates of convolutions and pools follow from no measurement.
# All that is above the marker line is assumed.
format: 1
description: The NPU of a Rockchip RK3588, with its runtime for language models
type: ACCELERATOR
runtime: NPU
supports:
  types: [TENSOR_QUANT8_ASYMM, TENSOR_QUANT8_ASYMM_SIGNED, TENSOR_FLOAT16, TENSOR_FLOAT32]
  float32: relaxed
  operations: [
    CONV_2D, DEPTHWISE_CONV_2D, GROUPED_CONV_2D, TRANSPOSE_CONV_2D, FULLY_CONNECTED, BATCH_MATMUL,
    AVERAGE_POOL_2D, MAX_POOL_2D, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
    ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, MEAN, QUANTIZE, DEQUANTIZE,
    RELU, RELU6, PRELU, HARD_SWISH, LOGISTIC, TANH, litert.GELU, SOFTMAX, L2_NORMALIZATION,
    RESHAPE, SQUEEZE, EXPAND_DIMS, TRANSPOSE, CONCATENATION, SPLIT, SLICE, STRIDED_SLICE,
    PAD, DEPTH_TO_SPACE, SPACE_TO_DEPTH]
  dynamic_shapes: false
compute: {float16: true}
availability: {restart: 500 ms, watchdog: 60 s}
power: {active: 3 W, idle: 50 mW}
derived: [latency.memory_bandwidth]

# The rest is written by scripts/fit_devices.py.
latency:
  chip: NPU of a Rockchip RK3588
  per_invoke: 273.4 us
  per_operation: 4.799 us
  operation_floor: 6.882 us
  per_matrix: 5.353 us
  rates:
    int8:
      conv: 1.593 TOPS
      pointwise: 1.608 TOPS
      grouped: 1.593 TOPS
      depthwise: 80.47 GOPS
      dense: 1.617 TOPS
      pool: 58.32 GOPS
      elementwise: 14.33 GOPS
      nonlinear: 7.006 GOPS
      reduce: 7.289 GOPS
      movement: 15.18 GOPS
      epilogue: 57.64 GOPS
      product: 1.629 TOPS
      normalize: 7.259 GOPS
      transpose: 7.63 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 16
  activation_bandwidth: 5.064 GB/s
  weight_bandwidth: 31.72 GB/s
  cache_bandwidth: 26.39 GB/s
  on_chip_memory: 0 B
  activation_memory: 16.777216 MB
  memory_bandwidth: 34.1 GB/s
  transfer_bandwidth: 13.04 GB/s
  compile: {per_model: 200 ms, per_operation: 100 us, weight_bandwidth: 1 GB/s}
  uncertainty: 1.21
  calibration:
    source: The benchmark page of RKLLM (Rockchip)
    measurements: 12
    error_percent: 4.0
    fitted: [weight_bandwidth, rates.int8.dense]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, cache_bandwidth, rates.int8.elementwise, rates.int8.nonlinear, 
        rates.int8.movement, rates.int8.epilogue, rates.int8.product, rates.int8.normalize, 
        rates.int8.transpose, channel_multiple, on_chip_memory, activation_memory]
    assumed: [per_matrix, rates.int8.conv, rates.int8.pointwise, rates.int8.grouped, 
        rates.int8.depthwise, rates.int8.pool, rates.int8.reduce, fusion, packed_weights, 
        compile.per_model, compile.per_operation, compile.weight_bandwidth]
    range:
      precisions: [int8]
      classes: [dense, elementwise, nonlinear, movement]
      operations: [664, 968]
      arithmetic: [999680384, 1470344744960]
      activations: [2.164224 MB, 1.051155968 GB]
      weights: [496.622544 MB, 5.985563312 GB]
