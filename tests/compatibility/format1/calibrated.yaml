# Made by nnhal calibrate.
format: 1
latency:
  per_invoke: 956.9 us
  per_operation: 29.27 us
  operation_floor: 78.06 us
  rates:
    float32:
      conv: 1.117 GOPS
      pointwise: 1.282 GOPS
      grouped: 1.282 GOPS
      depthwise: 160.2 MOPS
      dense: 641 MOPS
      pool: 281.6 MOPS
      elementwise: 281.6 MOPS
      nonlinear: 140.8 MOPS
      reduce: 140.8 MOPS
      movement: 281.6 MOPS
      epilogue: 1.117 GOPS
  channel_multiple: 8
  activation_bandwidth: 3.046 GB/s
  weight_bandwidth: 701.1 MB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 443.8 MB/s
  calibration:
    source: times.csv
    measurements: 6
    error_percent: 3.7
    fitted: []
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, weight_bandwidth, rates.float32.conv, rates.float32.epilogue, 
        channel_multiple, on_chip_memory]
    assumed: [rates.float32.pointwise, rates.float32.grouped, rates.float32.depthwise, 
        rates.float32.dense, rates.float32.pool, rates.float32.elementwise, rates.float32.nonlinear, 
        rates.float32.reduce, rates.float32.movement]
    range:
      precisions: [float32]
      classes: [conv]
      operations: [1, 1]
      arithmetic: [73728, 18874368]
      activations: [4.096 kB, 655.36 kB]
      weights: [2.336 kB, 9.344 kB]
