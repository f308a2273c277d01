# Measured: `latency`, as its `calibration` says. Derived: the memory's bandwidth. Assumed: the rest.
format: 1
description: Four CPU threads of a Pixel 3
type: CPU
runtime: CPU
power: {active: 2.5 W, idle: 50 mW}
derived: [latency.memory_bandwidth]

# The rest is written by scripts/fit_devices.py.
latency:
  chip: CPU of a Pixel 3 (Snapdragon 845, 2018)
  per_invoke: 37.2 us
  per_operation: 583 ns
  operation_floor: 2.019 us
  per_matrix: 1.745 us
  rates:
    float32:
      conv: 45.01 GOPS
      pointwise: 67.97 GOPS
      grouped: 68.43 GOPS
      depthwise: 7.764 GOPS
      dense: 73.31 GOPS
      pool: 35.39 GOPS
      elementwise: 8.869 GOPS
      nonlinear: 4.435 GOPS
      reduce: 4.435 GOPS
      movement: 8.857 GOPS
      epilogue: 35.6 GOPS
      product: 73.31 GOPS
      normalize: 4.435 GOPS
      transpose: 4.429 GOPS
    int8:
      conv: 70.12 GOPS
      pointwise: 149.8 GOPS
      grouped: 115.8 GOPS
      depthwise: 7.271 GOPS
      dense: 124.1 GOPS
      pool: 59.9 GOPS
      elementwise: 15.01 GOPS
      nonlinear: 7.505 GOPS
      reduce: 7.505 GOPS
      movement: 14.99 GOPS
      epilogue: 59.52 GOPS
      product: 124.1 GOPS
      normalize: 7.505 GOPS
      transpose: 7.496 GOPS
  fusion: true
  packed_weights: true
  channel_multiple: 16
  activation_bandwidth: 79.57 GB/s
  weight_bandwidth: 9.454 GB/s
  on_chip_memory: 0 B
  activation_memory: 16.777216 MB
  memory_bandwidth: 29.9 GB/s
  transfer_bandwidth: 8.873 GB/s
  uncertainty: 2.28
  calibration:
    source: Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)
    measurements: 26
    error_percent: 9.1
    fitted: [weight_bandwidth, rates.float32.pointwise, rates.int8.pointwise]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, rates.float32.conv, rates.float32.depthwise, rates.float32.pool, 
        rates.float32.movement, rates.float32.epilogue, rates.float32.normalize, rates.int8.conv, 
        rates.int8.depthwise, rates.int8.pool, rates.int8.movement, rates.int8.epilogue, 
        rates.int8.normalize, channel_multiple, on_chip_memory, activation_memory]
    assumed: [per_matrix, rates.float32.grouped, rates.float32.dense, rates.float32.elementwise, 
        rates.float32.nonlinear, rates.float32.reduce, rates.float32.product, 
        rates.float32.transpose, rates.int8.grouped, rates.int8.dense, rates.int8.elementwise, 
        rates.int8.nonlinear, rates.int8.reduce, rates.int8.product, rates.int8.transpose, fusion, 
        packed_weights]
    range:
      precisions: [float32, int8]
      classes: [conv, pointwise, depthwise, pool, nonlinear, movement]
      operations: [30, 121]
      arithmetic: [31214523, 11460575739]
      activations: [1.220034 MB, 147.982536 MB]
      weights: [478.804 kB, 95.277604 MB]
