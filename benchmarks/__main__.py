"""Run every benchmark, each in a process of its own so that none disturbs another."""

import os
import subprocess
import sys

BENCHMARKS = (
    "oracle",
    "onnx_oracle",
    "conformance",
    "jobs",
    "exported_cases",
    "planning",
    "onnx_reading",
    "simulator",
    "latency",
    "ndk_memory",
    "hosts",
)

for name in BENCHMARKS:
    print(f"## {name}\n", flush=True)
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=one_thread, check=True)
