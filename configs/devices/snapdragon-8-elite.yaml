# Latency: the vendor's own figures, which are a best case. All that comes from `npu` is assumed.
format: 1
extends: npu
description: The NPU of a Galaxy S25

# These costs were fitted for the first release, and stay as they are.
latency:
  chip: NPU of a Galaxy S25 (Snapdragon 8 Elite, 2025)
  per_invoke: 89.06 us
  per_operation: 103 ns
  operation_floor: 156 ns
  rates:
    int8:
      conv: 81.03 TOPS
      depthwise: 2 TOPS
      pointwise: 47.99 TOPS
      grouped: 62.92 TOPS
      dense: 62.92 TOPS
      pool: 381.6 GOPS
      elementwise: 624.2 GOPS
      nonlinear: 1 TOPS
      reduce: 537.5 GOPS
      movement: 409.6 GOPS
      epilogue: 4.354 TOPS
    float32:
      conv: 27.05 TOPS
      depthwise: 1.868 TOPS
      pointwise: 27.41 TOPS
      grouped: 28.09 TOPS
      dense: 26.76 TOPS
      pool: 166.5 GOPS
      elementwise: 227.2 GOPS
      nonlinear: 248.8 GOPS
      reduce: 228.6 GOPS
      movement: 130.1 GOPS
      epilogue: 797.5 GOPS
  channel_multiple: 64
  activation_bandwidth: 1.222 TB/s
  weight_bandwidth: 178.6 GB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 277.2 GB/s
  compile: {per_model: 200 ms, per_operation: 5 ms, weight_bandwidth: 50 MB/s}
  calibration:
    source: Qualcomm AI Hub Models (Qualcomm Technologies, Inc.)
    measurements: 29
    error_percent: 14.1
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
