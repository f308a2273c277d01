format: 1
description: What do DSP restarts cost, and which fallback and recovery should we ship?
platform: phone
duration: 2 min
seed: 1
replications: 10
devices:
  dsp:
    availability: {mean_uptime: 30 s, restart: 500 ms}
streams:
  classifier:
    model: zoo:mobilenet_v2_uint8
    arrival: {periodic: 15 fps}
    deadline: 66 ms
    devices: [dsp, cpu]
    fallback: next
    recovery: auto
expect:
  classifier:
    availability: {min: 100%}
    device_share.dsp: {min: 90%}
