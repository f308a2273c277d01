# Nothing was measured on this CPU: its costs are typical of its data sheet.
# Derived: the memory's bandwidth. Assumed: the rest, with the peaks: one Cortex-X4 at 3.3 GHz and
# three Cortex-A720 at 3.2 GHz, with 32 and 16 float operations a cycle, and four times that in int8.
format: 1
description: Four CPU threads of a Galaxy S24
type: CPU
runtime: CPU
datasheet:
  compute: {float32: 259 GFLOPS, int8: 1.04 TOPS}
  memory_bandwidth: 76.8 GB/s
latency:
  chip: CPU of a Galaxy S24 (Snapdragon 8 Gen 3, 2024)
power: {active: 5 W, idle: 50 mW}
derived: [datasheet.memory_bandwidth]
