format: 1
description: What is the highest request rate at which 99% are answered within 100 ms?
platform: phone
duration: 1 min
seed: 1
devices:
  dsp: {noise: {spread: 10%}}
streams:
  requests:
    model: zoo:mobilenet_v1_uint8
    arrival: {mlperf: server}
    deadline: 100 ms
    devices: [dsp]
