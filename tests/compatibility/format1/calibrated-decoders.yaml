# Made by nnhal calibrate.
format: 1
latency:
  per_invoke: 204.9 us
  per_operation: 12.09 us
  operation_floor: 66.26 us
  per_matrix: 22.36 us
  rates:
    int8:
      conv: 24.62 GOPS
      pointwise: 22.94 GOPS
      grouped: 24.62 GOPS
      depthwise: 3.526 GOPS
      dense: 21.43 GOPS
      pool: 18.5 GOPS
      elementwise: 4.626 GOPS
      nonlinear: 2.307 GOPS
      reduce: 2.313 GOPS
      movement: 4.626 GOPS
      epilogue: 18.49 GOPS
      product: 21.79 GOPS
      normalize: 2.305 GOPS
      transpose: 2.313 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 16
  activation_bandwidth: 10.5 GB/s
  weight_bandwidth: 4.402 GB/s
  cache_bandwidth: 10.64 GB/s
  on_chip_memory: 0 B
  activation_memory: 16.777216 MB
  transfer_bandwidth: 1.403 GB/s
  uncertainty: 1.14
  calibration:
    source: decoders-times.csv
    measurements: 6
    error_percent: 4.3
    fitted: []
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, cache_bandwidth, weight_bandwidth, rates.int8.dense, 
        rates.int8.elementwise, rates.int8.nonlinear, rates.int8.movement, rates.int8.epilogue, 
        rates.int8.product, rates.int8.normalize, rates.int8.transpose, channel_multiple, 
        on_chip_memory, activation_memory]
    assumed: [per_matrix, rates.int8.conv, rates.int8.pointwise, rates.int8.grouped, 
        rates.int8.depthwise, rates.int8.pool, rates.int8.reduce, fusion, packed_weights]
    range:
      precisions: [int8]
      classes: [dense, elementwise, nonlinear, movement]
      operations: [64, 244]
      arithmetic: [3153920, 1350427904]
      activations: [38.888 kB, 18.516456 MB]
      weights: [1.523424 MB, 5.575024 MB]
