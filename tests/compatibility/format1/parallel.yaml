format: 1
duration: 200 ms
replications: 2
devices:
  npu: {supports: {operations: [RELU]}, latency: {per_invoke: 2 ms, chip: NPU of a sample}}
  cpu: {type: CPU, latency: {per_invoke: 3 ms}}
streams:
  both:
    model: branches.json
    arrival: {replay: log.csv, column: sent_ms}
    devices: [npu, cpu]
    executor: parallel
    fallback: none
faults:
  - {device: npu, kind: error, call: execute, nth: 3}
expect:
  both: {failed: {max: 0}}
