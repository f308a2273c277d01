format: 1
description: A phone with a GPU, a DSP, an NPU and a CPU.
devices:
  gpu: {extends: gpu}
  dsp: {extends: dsp}
  npu: {extends: npu}
  cpu: {extends: cpu}
