# Only the NPU's costs of decoders are measured. Every figure in this file is assumed.
format: 1
description: A Rockchip RK3588 board, whose NPU, GPU and CPU share their memory and their heat.
devices:
  npu: {extends: rk3588}
  gpu:
    description: The Mali-G610 GPU of a Rockchip RK3588
    type: GPU
    runtime: GPU
    supports:
      types: [TENSOR_FLOAT16, TENSOR_FLOAT32]
      except: [IF, WHILE, DETECTION_POSTPROCESSING]
      dynamic_shapes: false
    compute: {float16: true}
    latency:
      chip: GPU of a Rockchip RK3588
      per_invoke: 500 us
      operation_floor: 20 us
      rates:
        float32: {conv: 150 GOPS, depthwise: 25 GOPS, default: 10 GOPS}
        float16: {conv: 300 GOPS, depthwise: 50 GOPS, default: 20 GOPS}
      fusion: true
      packed_weights: true
      activation_bandwidth: 20 GB/s
      weight_bandwidth: 20 GB/s
      transfer_bandwidth: 5 GB/s
      compile: {per_model: 200 ms, per_operation: 2 ms}
    availability: {restart: 300 ms}
    power: {active: 3 W, idle: 50 mW}
  cpu:
    description: The four Cortex-A76 cores of a Rockchip RK3588
    type: CPU
    runtime: CPU
    latency:
      chip: CPU of a Rockchip RK3588
      per_invoke: 40 us
      per_operation: 1 us
      rates:
        float32: {conv: 80 GOPS, depthwise: 12 GOPS, default: 10 GOPS}
        float16: {conv: 150 GOPS, depthwise: 20 GOPS, default: 15 GOPS}
        int8: {conv: 160 GOPS, depthwise: 15 GOPS, default: 20 GOPS}
      fusion: true
      packed_weights: true
      activation_memory: 3 MiB
      activation_bandwidth: 70 GB/s
      weight_bandwidth: 20 GB/s
    power: {active: 5 W, idle: 300 mW}
# 64 bits of LPDDR4X-4266.
memory_bandwidth: 34.1 GB/s
# With a small heat sink and no fan.
thermal:
  resistance: 8 C/W
  time_constant: 2 min
  throttle: {above: 85 C, speed: 70%}
