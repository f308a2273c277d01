"""Run cases that `nnhal cases export --format tflite` wrote. It needs NumPy and LiteRT alone."""

import argparse
import ctypes
import multiprocessing
from pathlib import Path

import numpy as np

try:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate
except ModuleNotFoundError:
    raise SystemExit("error: this needs LiteRT: pip install ai-edge-litert") from None


def load(case: Path, library: str | None) -> Interpreter:
    runner = Interpreter(
        str(case / "model.tflite"),
        experimental_delegates=[load_delegate(library)] if library else [],
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        num_threads=1,
    )
    runner.allocate_tensors()
    if not library:
        return runner
    # LiteRT quietly runs what a delegate declines on its own kernels.
    nodes = runner._get_ops_details()
    taken = [node for node in nodes if node["op_name"] == "DELEGATE"]
    needed = {i for node in taken for i in node["inputs"]}
    needed |= {each["index"] for each in runner.get_output_details()}
    left = {i for n in nodes for i in n["outputs"]} - {i for n in taken for i in n["outputs"]}
    if needed & left:
        raise ValueError("the delegate did not take it")
    return runner


def invoke(runner: Interpreter, values: list[np.ndarray]) -> str | None:
    """Gives the error, if there is one."""
    try:
        for each, value in zip(runner.get_input_details(), values, strict=True):
            if value.size:
                runner.set_tensor(each["index"], value)
        runner.invoke()
    except (RuntimeError, ValueError) as error:
        return f"LiteRT: {error}"
    return None


def run(case: Path, library: str | None) -> None:
    try:
        runner = load(case, library)
        inputs = [each["index"] for each in runner.get_input_details()]
        values = [np.load(case / f"input_{n}.npy") for n in range(len(inputs))]
        for index, value in zip(inputs, values, strict=True):
            if tuple(runner._get_tensor_details(index, 0)["shape"]) != value.shape:
                runner.resize_tensor_input(index, value.shape)
        runner.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        (case / "unsupported").write_text(f"LiteRT: {error}")
        return
    if problem := invoke(runner, values):
        # Many kernels look at their types only when they run, and those refuse any values.
        tame = ([np.full_like(value, number) for value in values] for number in (0, 1))
        is_declined = all(invoke(runner, others) for others in tame)
        (case / ("unsupported" if is_declined else "failed")).write_text(problem)
        return
    for n, each in enumerate(runner.get_output_details()):
        is_empty = 0 in each["shape"]
        value = (
            np.zeros(each["shape"], each["dtype"]) if is_empty else runner.get_tensor(each["index"])
        )
        np.save(case / f"output_{n}.npy", value)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the exported folder, or one case's")
    parser.add_argument("--delegate", metavar="LIBRARY")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each case")
    given = parser.parse_args()
    if not (models := sorted(given.folder.rglob("model.tflite"))):
        parser.error(f"there is no model.tflite in {given.folder}")
    # All go first, so that a run that stops early leaves nothing of an earlier one to be judged.
    for pattern in ("output_*", "unsupported", "failed"):
        for stale in [file for model in models for file in model.parent.glob(pattern)]:
            stale.unlink()
    try:
        if given.delegate:
            ctypes.CDLL(given.delegate)["tflite_plugin_create_delegate"]
            load_delegate(given.delegate)
    except (OSError, AttributeError, ValueError) as error:
        parser.error(f"cannot load the delegate: {error}")
    for case in (model.parent for model in models):
        # A process for each case, so that a crash or a hang fails that case alone.
        process = multiprocessing.Process(target=run, args=(case, given.delegate), daemon=True)
        process.start()
        process.join(given.timeout)
        if (status := process.exitcode) != 0:
            process.kill()
            (case / "failed").write_text(f"LiteRT ended with {status}" if status else "LiteRT hung")
    print(f"Ran {len(models):,} cases with {given.delegate or 'the kernels of LiteRT'}.")
