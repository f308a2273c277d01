# Latency: the vendor's own figures, which are a best case. All that comes from `npu` is assumed.
format: 1
extends: npu
description: The NPU of an RB3 Gen 2 board, for 8-bit models
supports:
  types: [TENSOR_QUANT8_ASYMM, TENSOR_QUANT8_ASYMM_SIGNED]

# These costs were fitted for the first release, and stay as they are.
latency:
  chip: NPU of an RB3 Gen 2 (QCS6490)
  per_invoke: 166.7 us
  per_operation: 499 ns
  operation_floor: 1.814 us
  rates:
    int8:
      conv: 9.698 TOPS
      pointwise: 11.93 TOPS
      grouped: 7.179 TOPS
      depthwise: 1.113 TOPS
      dense: 4.521 TOPS
      pool: 144.7 GOPS
      elementwise: 239.5 GOPS
      nonlinear: 60.15 GOPS
      reduce: 60.68 GOPS
      movement: 13.14 GOPS
      epilogue: 609.2 GOPS
  channel_multiple: 32
  activation_bandwidth: 726.5 GB/s
  weight_bandwidth: 19.54 GB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 14.38 GB/s
  compile: {per_model: 200 ms, per_operation: 5 ms, weight_bandwidth: 50 MB/s}
  calibration:
    source: Qualcomm AI Hub Models (Qualcomm Technologies, Inc.)
    measurements: 12
    error_percent: 12.3
    fitted: [weight_bandwidth, rates.int8.conv, rates.int8.grouped]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, rates.int8.pointwise, rates.int8.dense, rates.int8.pool, 
        rates.int8.elementwise, rates.int8.reduce, rates.int8.movement, rates.int8.epilogue, 
        channel_multiple, on_chip_memory]
    assumed: [rates.int8.depthwise, rates.int8.nonlinear, compile.per_model, compile.per_operation, 
        compile.weight_bandwidth]
    range:
      precisions: [int8]
      classes: [conv, pointwise, grouped, dense, pool, elementwise, reduce, movement]
      operations: [9, 147]
      arithmetic: [769129920, 39989542912]
      activations: [17.26528 MB, 183.5008 MB]
      weights: [33.84 kB, 88.99739 MB]
