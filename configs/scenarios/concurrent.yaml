format: 1
description: Will detection, pose and keyword spotting all keep their rates on one DSP?
platform: phone
duration: 30 s
seed: 1
devices:
  dsp:
    noise: {spread: 5%, tail_probability: 1%, tail_factor: 2}
    preemption: true
streams:
  detection:
    model: zoo:ssd_mobilenet_v1_uint8
    arrival: {periodic: 10 fps, jitter: 2 ms}
    deadline: 100 ms
    devices: [dsp, cpu]
    priority: low
  pose:
    model: zoo:mobilenet_v2_uint8
    arrival: {periodic: 30 fps, jitter: 2 ms}
    deadline: 33 ms
    devices: [dsp, cpu]
    drop: stale
  keywords:
    model: zoo:kws_uint8
    arrival: {periodic: 16 ms}
    deadline: 8 ms
    devices: [dsp, cpu]
    priority: high
expect:
  detection: {miss_rate: {max: 1%}}
  pose: {miss_rate: {max: 1%}}
  keywords: {miss_rate: {max: 1%}}
