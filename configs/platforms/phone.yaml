format: 1
description: No real phone, but a Pixel 3's GPU, DSP and CPU with a Galaxy S24's NPU.
devices:
  gpu: {extends: gpu}
  dsp: {extends: dsp}
  npu: {extends: npu}
  cpu: {extends: cpu}
