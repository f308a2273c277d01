format: 1
description: Takes RELU and TANH, in 1 ms a call and 500 us an operation
type: ACCELERATOR
runtime: NPU
version: "2.1"
feature_level: 4
layout: NHWC
supports: {operations: [RELU, TANH], types: [TENSOR_FLOAT32], max_rank: 4, dynamic_shapes: false}
compute: {float16: true, arithmetic: nnapi}
latency:
  per_invoke: 1 ms
  per_operation: 500 us
  compile: {per_model: 20 ms}
availability: {restart: 100 ms, watchdog: 1 s}
power: {active: 2 W, idle: 10 mW}
measured: [power]
