"""Run cases that `nnhal cases export --format onnx` wrote. It needs ONNX Runtime alone."""

import argparse
import multiprocessing
from pathlib import Path
from typing import Any

import numpy as np

try:
    import onnxruntime
except ModuleNotFoundError:
    raise SystemExit("error: this needs ONNX Runtime: pip install onnxruntime") from None

CPU = "CPUExecutionProvider"


def plugin_device(library: Path, kind: str | None) -> Any:
    earlier = len(onnxruntime.get_ep_devices())
    onnxruntime.register_execution_provider_library(library.stem, str(library.resolve()))
    for device in onnxruntime.get_ep_devices()[earlier:]:
        if kind in (None, device.device.type.name.lower()):
            return device
    raise LookupError(f"it finds no {kind or 'device'}")


def run(case: Path, given: argparse.Namespace) -> None:
    options, provider = onnxruntime.SessionOptions(), given.provider
    if given.library:
        device = plugin_device(given.library, given.device)
        options.add_provider_for_devices([device], {})
        provider = device.ep_name
    providers = None if given.library else [provider]
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if provider != CPU:
        # ONNX Runtime would quietly give the CPU whatever the provider declines.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        session = onnxruntime.InferenceSession(
            case / "model.onnx", options, providers, enable_fallback=False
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
    parser.add_argument("--provider", default=CPU, help="one that this ONNX Runtime has")
    parser.add_argument("--library", type=Path, help="a plug-in provider, in place of --provider")
    parser.add_argument("--device", choices=["cpu", "gpu", "npu"], help="the plug-in's device")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each case")
    given = parser.parse_args()
    if not (models := sorted(given.folder.rglob("model.onnx"))):
        parser.error(f"there is no model.onnx in {given.folder}")
    # All go first, so that a run that stops early leaves nothing of an earlier one to be judged.
    for pattern in ("output_*", "unsupported", "failed"):
        for stale in [file for model in models for file in model.parent.glob(pattern)]:
            stale.unlink()
    place = given.provider
    if given.library:
        try:
            device = plugin_device(given.library, given.device)
        except Exception as error:
            parser.error(f"cannot load the plug-in: {error}")
        place = f"{device.ep_name}, on the {device.device.type.name}"
        onnxruntime.unregister_execution_provider_library(given.library.stem)
    elif place not in (available := onnxruntime.get_available_providers()):
        parser.error(f"the providers are {', '.join(available)}; name a plug-in with --library")
    elif given.device:
        parser.error("only a --library has a --device")
    for case in (model.parent for model in models):
        # A process for each case, so that a crash or a hang fails that case alone.
        process = multiprocessing.Process(target=run, args=(case, given), daemon=True)
        process.start()
        process.join(given.timeout)
        if (status := process.exitcode) != 0:
            process.kill()
            (case / "failed").write_text(f"it ended with {status}" if status else "it hung")
    print(f"Ran {len(models):,} cases with {place}.")
