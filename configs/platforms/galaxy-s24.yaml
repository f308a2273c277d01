# The memory's bandwidth is derived: 64 bits of LPDDR5X at 4,800 MHz.
format: 1
description: A Galaxy S24 (Snapdragon 8 Gen 3, 2024), with its NPU, GPU and CPU.
memory_bandwidth: 76.8 GB/s
devices:
  npu: {extends: galaxy-s24-npu}
  gpu: {extends: galaxy-s24-gpu}
  cpu: {extends: galaxy-s24-cpu}
