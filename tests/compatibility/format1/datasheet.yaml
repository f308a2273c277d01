format: 1
type: ACCELERATOR
datasheet: {compute: {int8: 12 TOPS}, memory_bandwidth: 25.6 GB/s, on_chip_memory: 2 MiB}
derived: [datasheet]
supports:
  max_rank: 4
  merge_axes: true
  max_batch: 1
  max_channels: 4096
  max_dimension: 65536
  limits: {FULLY_CONNECTED: {max_channels: 8192}}
latency:
  chip: NPU of a board
  per_matrix: 2 us
  rates: {int8: {SOFTMAX: 10 GOPS, product: 1 TOPS}}
  fusion: true
  packed_weights: true
  activation_memory: 1 MiB
  uncertainty: 2
