format: 1
description: Does the camera keep its frame rate while the NPU drops out and comes back?
platform: phone
duration: 10 s
seed: 1
devices:
  npu: {noise: {spread: 5%}}
  dsp: {noise: {spread: 5%}}
streams:
  camera:
    model: zoo:mobilenet_v2_uint8
    arrival: {periodic: 30 fps}
    deadline: 33 ms
    devices: [npu, dsp, cpu]
    fallback: next
faults:
  - {device: npu, kind: offline, at: 4 s, duration: 2 s}
expect:
  camera:
    failed: {max: 0}
    deadline_misses: {max: 0}
