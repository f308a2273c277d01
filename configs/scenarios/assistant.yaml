format: 1
description: Can this board run an assistant while the camera keeps its frame rate?
platform: rk3588
duration: 1 min
seed: 1
devices:
  npu: {noise: {spread: 3%}}
  gpu: {noise: {spread: 3%}}
streams:
  camera:
    model: zoo:mobilenet_v2
    arrival: {periodic: 30 fps}
    deadline: 33 ms
    drop: stale
    priority: high
    relaxed: true
    devices: [gpu]
  assistant:
    model: ../decoders/llama3.2-1b
    precision: w8a8
    generate: {prompt: {min: 64, max: 256}, tokens: {min: 40, max: 120}}
    arrival: {closed_loop: 1, think: 5 s}
    devices: [npu]
expect:
  camera:
    deadline_misses: {max: 0}
  assistant:
    first_token_p99: {max: 2 s}
    tokens_per_s: {min: 15}
