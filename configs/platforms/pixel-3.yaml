# The memory's bandwidth is derived: 64 bits of LPDDR4X at 1,866 MHz.
format: 1
description: A Pixel 3 (Snapdragon 845, 2018), with its GPU, DSP and CPU.
memory_bandwidth: 29.9 GB/s
devices:
  gpu: {extends: pixel-3-gpu}
  dsp: {extends: pixel-3-dsp}
  cpu: {extends: pixel-3-cpu}
