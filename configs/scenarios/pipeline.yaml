format: 1
description: How long from a frame to its labels, when a classifier runs on each detected box?
platform: phone
duration: 1 min
seed: 1
streams:
  detector:
    model: zoo:ssd_mobilenet_v1_uint8
    arrival: {periodic: 10 fps}
    devices: [dsp, cpu]
    priority: high
  classifier:
    model: zoo:mobilenet_v2_uint8
    arrival: {after: detector, probability: 80%, mean_fan_out: 4}
    devices: [dsp, cpu]
    scheduler: earliest_finish
expect:
  classifier: {end_to_end_p99: {max: 100 ms}}
