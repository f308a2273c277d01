format: 1
description: Is the frame rate still there after ten minutes of heat?
platform: phone
duration: 10 min
seed: 1
devices:
  gpu:
    power: {active: 4 W, idle: 100 mW}
    thermal:
      ambient: 30 C
      resistance: 25 C/W
      time_constant: 2 min
      hysteresis: 3 C
      throttle:
        - {above: 65 C, speed: 75%}
        - {above: 75 C, speed: 50%}
streams:
  segmentation:
    model: zoo:resnet18
    relaxed: true
    arrival: {closed_loop: 1}
    devices: [gpu]
expect:
  gpu: {temperature: {max: 80 C}}
