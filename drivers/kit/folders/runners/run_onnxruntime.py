"""Run cases that `nnhal cases export --format onnx` wrote. It needs ONNX Runtime alone."""

import argparse
import multiprocessing
from pathlib import Path

import numpy as np

try:
    import onnxruntime
except ModuleNotFoundError:
    raise SystemExit("error: this needs ONNX Runtime: pip install onnxruntime") from None

CPU = "CPUExecutionProvider"


def run(case: Path, provider: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if provider != CPU:
        # ONNX Runtime would quietly give the CPU whatever the provider declines.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        session = onnxruntime.InferenceSession(
            case / "model.onnx", options, [provider], enable_fallback=False
        )
        session.disable_fallback()
        if provider not in session.get_providers():
            raise RuntimeError(f"{provider} did not start")
        names = [each.name for each in session.get_inputs()]
        inputs = {name: np.load(case / f"input_{n}.npy") for n, name in enumerate(names)}
        outputs = session.run(None, inputs)
    except Exception as error:
        is_declined = "NOT_IMPLEMENTED" in str(error) or "fallback to CPU EP" in str(error)
        (case / ("unsupported" if is_declined else "failed")).write_text(str(error))
        return
    for n, value in enumerate(outputs):
        np.save(case / f"output_{n}.npy", value)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the exported folder, or one case's")
    parser.add_argument("--provider", default=CPU, choices=onnxruntime.get_available_providers())
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each case")
    given = parser.parse_args()
    if not (models := sorted(given.folder.rglob("model.onnx"))):
        parser.error(f"there is no model.onnx in {given.folder}")
    for case in (model.parent for model in models):
        for stale in (*case.glob("output_*"), case / "unsupported", case / "failed"):
            stale.unlink(missing_ok=True)
        # A process for each case, so that a crash or a hang fails that case alone.
        process = multiprocessing.Process(target=run, args=(case, given.provider), daemon=True)
        process.start()
        process.join(given.timeout)
        if (status := process.exitcode) != 0:
            process.kill()
            (case / "failed").write_text(f"it ended with {status}" if status else "it hung")
