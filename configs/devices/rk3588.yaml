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

# The rest is written by scripts/fit_devices.py.
latency:
  chip: NPU of a Rockchip RK3588
  per_invoke: 371.2 us
  per_operation: 5.292 us
  operation_floor: 6.665 us
  per_matrix: 7.279 us
  rates:
    int8:
      conv: 1.455 TOPS
      pointwise: 1.529 TOPS
      grouped: 1.455 TOPS
      depthwise: 87.49 GOPS
      dense: 1.601 TOPS
      pool: 11.76 GOPS
      elementwise: 11.58 GOPS
      nonlinear: 5.648 GOPS
      reduce: 5.881 GOPS
      movement: 12.41 GOPS
      epilogue: 46.37 GOPS
      product: 1.592 TOPS
      normalize: 5.929 GOPS
      transpose: 6.245 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 32
  activation_bandwidth: 5.447 GB/s
  weight_bandwidth: 32.23 GB/s
  cache_bandwidth: 21.09 GB/s
  on_chip_memory: 0 B
  activation_memory: 16.777216 MB
  transfer_bandwidth: 9.234 GB/s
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
