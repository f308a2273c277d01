format: 1
devices:
  npu: {extends: device.yaml}
  cpu: {type: CPU, latency: {per_invoke: 3 ms}}
faults:
  - {device: npu, kind: offline, at: 495 ms, duration: 200 ms}
