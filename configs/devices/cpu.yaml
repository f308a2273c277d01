# The reference driver, which takes every operation and is the oracle for the others.
format: 1
description: Four phone CPU cores
type: CPU
runtime: CPU
latency:
  per_invoke: 20 us
  per_operation: 2 us
  rates:
    float32: {conv: 50 GOPS, depthwise: 6 GOPS, default: 3 GOPS}
    int8: {conv: 100 GOPS, depthwise: 15 GOPS, default: 3 GOPS}
power: {active: 2.5 W, idle: 50 mW}
