format: 1
duration: 1 s
memory_bandwidth: 10 GB/s
thermal: {devices: [npu, dsp], resistance: 10 C/W, time_constant: 1 min}
devices:
  npu: {latency: {per_invoke: 2 ms}, power: {active: 2 W}}
  dsp: {power: {active: 1 W}}
streams:
  chat:
    model: decoder
    precision: w8a8
    generate:
      prompt: {min: 7, max: 8}
      tokens: {replay: lengths.csv, column: answer}
      context: 64
      chunk: 4
      prefill_on: npu
    arrival: {periodic: 2 Hz}
    devices: [npu]
  camera:
    takes: {dsp: 12 ms, cpu: 30 ms}
    arrival: {periodic: 30 fps}
    executor: parallel
expect:
  chat: {first_token_p99: {max: 5 ms}, tokens_per_s: {min: 20 tokens/s}}
