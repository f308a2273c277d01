"""LiteRT and ONNX Runtime on a simulated device: what the plug-ins add, and their memory."""

import gc
import resource
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime

import hal
from benchmarks.tables import print_table
from drivers import load_model
from drivers.cpu.driver import CpuDriver
from hal.formats.onnx.writing import model_to_onnx
from hal.formats.tflite.writer import model_to_tflite
from nnhal.hosts.launching import InProcess, bench_for
from tests.support import hosts

INFERENCES = 10_000
SESSIONS = 1_000

Infer = Callable[[], object]


class Computing:
    """The CPU time that the device's own kernels have taken."""

    spent_s = 0.0


def time_the_kernels() -> None:
    prepare = CpuDriver.prepare_with

    def timed_prepare(driver, model, options):
        prepared = prepare(driver, model, options)
        execute = prepared.execute_with

        def timed_execute(inputs, options):
            started_s = time.process_time()
            outputs = execute(inputs, options)
            Computing.spent_s += time.process_time() - started_s
            return outputs

        prepared.execute_with = timed_execute
        return prepared

    CpuDriver.prepare_with = timed_prepare


def litert(contents: bytes, inputs: list) -> Infer:
    interpreter = hosts.interpreter_of(contents, num_threads=1)
    interpreter.allocate_tensors()
    given, taken = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def infer():
        interpreter.set_tensor(given["index"], inputs[0])
        interpreter.invoke()
        return interpreter.get_tensor(taken["index"])

    return infer


def onnx_runtime(contents: bytes, inputs: list) -> Infer:
    session = hosts.session_of(contents)
    feeds = {session.get_inputs()[0].name: inputs[0]}
    return lambda: session.run(None, feeds)


def overhead_row(host: str, name: str, infer: Infer, rounds: int) -> list[str]:
    infer()
    Computing.spent_s, started_s = 0.0, time.process_time()
    for _ in range(rounds):
        infer()
    whole_ms = (time.process_time() - started_s) / rounds * 1e3
    computing_ms = Computing.spent_s / rounds * 1e3
    return [f"{host}, {name}", f"{computing_ms:.2f}", f"{whole_ms - computing_ms:.2f}"]


def resident_kib() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 1024


def growth(work: Infer, count: int) -> str:
    for _ in range(count // 10):
        work()
    before_kib = resident_kib()
    for _ in range(count):
        work()
    return f"{resident_kib() - before_kib:,} KiB"


def main() -> None:
    onnxruntime.disable_telemetry_events()
    mobilenet = load_model("zoo:mobilenet_v2_uint8").with_input_shapes()
    frame = hal.random_inputs(mobilenet)
    subjects = {
        "LiteRT": (litert, hosts.small_tflite(), model_to_tflite(mobilenet)),
        "ONNX Runtime": (onnx_runtime, hosts.small_onnx(), model_to_onnx(mobilenet)),
    }
    with InProcess(bench_for(hosts.platform(), **hosts.NAMES)):
        print_table(
            ["Growth of resident memory", f"{INFERENCES:,} inferences", f"{SESSIONS:,} sessions"],
            (
                [
                    host,
                    growth(start(small, [hosts.X]), INFERENCES),
                    growth(lambda start=start, small=small: start(small, [hosts.X])(), SESSIONS),
                ]
                for host, (start, small, _) in subjects.items()
            ),
        )
        time_the_kernels()
        print_table(
            ["One inference", "The device's computing (ms)", "All the rest (ms)"],
            (
                row
                for host, (start, small, large) in subjects.items()
                for row in (
                    overhead_row(host, "three nodes", start(small, [hosts.X]), 1_000),
                    overhead_row(host, "MobileNet v2", start(large, frame), 30),
                )
            ),
        )


if __name__ == "__main__":
    main()
