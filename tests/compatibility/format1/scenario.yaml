format: 1
platform: platform.yaml
duration: 1 s
seed: 7
streams:
  camera:
    model: model.json
    arrival: {periodic: 100 Hz}
    deadline: 10 ms
    devices: [npu, cpu]
    fallback: next
    priority: high
expect:
  camera: {failed: {max: 0}, p99: {max: 6 ms}}
