# The chips that a `datasheet:` is scaled from. Written by scripts/fit_devices.py.
accelerator:
  datasheet:
    compute: {int8: 45 TOPS, float16: 22.5 TOPS}
    memory_bandwidth: 76.8 GB/s
  latency:
    per_invoke: 76.2 us
    per_operation: 155 ns
    operation_floor: 1.88 us
    per_matrix: 1.86 us
    rates:
      int8: {conv: 39.1 TOPS, pointwise: 45 TOPS, grouped: 26.6 TOPS, depthwise: 3.15 TOPS, dense: 
          39.8 TOPS, pool: 1.21 TOPS, elementwise: 279 GOPS, nonlinear: 127 GOPS, reduce: 156 GOPS, 
          movement: 176 GOPS, epilogue: 1.2 TOPS, product: 39.8 TOPS, normalize: 118 GOPS, transpose: 
          60.3 GOPS}
      float16: {conv: 22.5 TOPS, pointwise: 22.5 TOPS, grouped: 11.2 TOPS, depthwise: 1.5 TOPS, 
          dense: 22.5 TOPS, pool: 299 GOPS, elementwise: 22.7 GOPS, nonlinear: 36.8 GOPS, reduce: 
          45.1 GOPS, movement: 43.4 GOPS, epilogue: 302 GOPS, product: 22.5 TOPS, normalize: 19.2 
          GOPS, transpose: 45 GOPS}
    fusion: true
    packed_weights: true
    channel_multiple: 32
    activation_bandwidth: 2.63 TB/s
    weight_bandwidth: 65.3 GB/s
    activation_memory: 8.388608 MB
    transfer_bandwidth: 19.7 GB/s
    uncertainty: 2.5
gpu:
  datasheet:
    compute: {float32: 727 GOPS}
    memory_bandwidth: 29.9 GB/s
  latency:
    per_invoke: 174 us
    per_operation: 2.59 us
    operation_floor: 41.2 us
    per_matrix: 7.06 us
    rates:
      float32: {conv: 249 GOPS, pointwise: 247 GOPS, grouped: 262 GOPS, depthwise: 52.8 GOPS, dense: 
          255 GOPS, pool: 119 GOPS, elementwise: 29.8 GOPS, nonlinear: 14.9 GOPS, reduce: 14.9 GOPS, 
          movement: 29.8 GOPS, epilogue: 120 GOPS, product: 255 GOPS, normalize: 14.9 GOPS, 
          transpose: 14.9 GOPS}
    fusion: true
    packed_weights: true
    channel_multiple: 32
    activation_bandwidth: 322 GB/s
    weight_bandwidth: 12.6 GB/s
    activation_memory: 16.777216 MB
    transfer_bandwidth: 11.8 GB/s
    uncertainty: 2.5
cpu:
  datasheet:
    compute: {float32: 80 GOPS, int8: 160 GOPS}
    memory_bandwidth: 29.9 GB/s
  latency:
    per_invoke: 37.2 us
    per_operation: 583 ns
    operation_floor: 2.02 us
    per_matrix: 1.75 us
    rates:
      float32: {conv: 45 GOPS, pointwise: 68 GOPS, grouped: 68.4 GOPS, depthwise: 7.76 GOPS, dense: 
          73.3 GOPS, pool: 35.4 GOPS, elementwise: 8.87 GOPS, nonlinear: 4.43 GOPS, reduce: 4.43 
          GOPS, movement: 8.86 GOPS, epilogue: 35.6 GOPS, product: 73.3 GOPS, normalize: 4.43 GOPS, 
          transpose: 4.43 GOPS}
      int8: {conv: 70.1 GOPS, pointwise: 150 GOPS, grouped: 116 GOPS, depthwise: 7.27 GOPS, dense: 
          124 GOPS, pool: 59.9 GOPS, elementwise: 15 GOPS, nonlinear: 7.51 GOPS, reduce: 7.51 GOPS, 
          movement: 15 GOPS, epilogue: 59.5 GOPS, product: 124 GOPS, normalize: 7.51 GOPS, transpose: 
          7.5 GOPS}
    fusion: true
    packed_weights: true
    channel_multiple: 16
    activation_bandwidth: 79.6 GB/s
    weight_bandwidth: 9.45 GB/s
    activation_memory: 16.777216 MB
    transfer_bandwidth: 8.87 GB/s
    uncertainty: 2.5
