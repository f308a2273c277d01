# The reference driver, which takes every operation and is the oracle for the others.
# Latency: four threads of a Pixel 3 (Snapdragon 845). Power is assumed.
format: 1
description: Four phone CPU cores
type: CPU
runtime: CPU
power: {active: 2.5 W, idle: 50 mW}

# These costs were fitted for the first release, and stay as they are.
latency:
  chip: CPU of a Pixel 3 (Snapdragon 845, 2018)
  per_invoke: 39.86 us
  per_operation: 638 ns
  operation_floor: 2.201 us
  rates:
    float32:
      conv: 45.53 GOPS
      pointwise: 67.04 GOPS
      grouped: 58.62 GOPS
      depthwise: 8.03 GOPS
      dense: 29.31 GOPS
      pool: 9.906 GOPS
      elementwise: 10.54 GOPS
      nonlinear: 5.271 GOPS
      reduce: 5.271 GOPS
      movement: 10.47 GOPS
      epilogue: 41.8 GOPS
    int8:
      conv: 70.75 GOPS
      pointwise: 149.5 GOPS
      grouped: 104.1 GOPS
      depthwise: 7.301 GOPS
      dense: 52.03 GOPS
      pool: 17.62 GOPS
      elementwise: 18.72 GOPS
      nonlinear: 9.358 GOPS
      reduce: 9.358 GOPS
      movement: 18.58 GOPS
      epilogue: 73.42 GOPS
  channel_multiple: 16
  activation_bandwidth: 71.47 GB/s
  weight_bandwidth: 9.68 GB/s
  on_chip_memory: 0 B
  transfer_bandwidth: 8.637 GB/s
  calibration:
    source: Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)
    measurements: 26
    error_percent: 8.3
    fitted: [weight_bandwidth, rates.float32.pointwise, rates.int8.pointwise]
    unidentified: [per_invoke, transfer_bandwidth, per_operation, operation_floor, 
        activation_bandwidth, rates.float32.conv, rates.float32.depthwise, rates.float32.pool, 
        rates.float32.nonlinear, rates.float32.movement, rates.float32.epilogue, rates.int8.conv, 
        rates.int8.depthwise, rates.int8.pool, rates.int8.nonlinear, rates.int8.movement, 
        rates.int8.epilogue, channel_multiple, on_chip_memory]
    assumed: [rates.float32.grouped, rates.float32.dense, rates.float32.elementwise, 
        rates.float32.reduce, rates.int8.grouped, rates.int8.dense, rates.int8.elementwise, 
        rates.int8.reduce]
    range:
      precisions: [float32, int8]
      classes: [conv, pointwise, depthwise, pool, nonlinear, movement]
      operations: [31, 122]
      arithmetic: [31214523, 11460575739]
      activations: [1.220034 MB, 147.982536 MB]
      weights: [478.804 kB, 95.277604 MB]
