"""An application as a vendor's example has it: `onnx_app.py MODEL OUTPUT.npy [PROVIDER]`."""

import sys

import numpy as np
import onnxruntime

OPTIONS = {"backend_path": "libQnnHtp.so"}
TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}


def open_model(path, provider=None):
    """A function from a frame's number to the model's output."""
    providers = [(provider, OPTIONS)] if provider else []
    session = onnxruntime.InferenceSession(path, providers=[*providers, "CPUExecutionProvider"])
    if provider and provider not in session.get_providers():
        raise RuntimeError(f"{provider} is not in use")

    def classify(number):
        feeds = {}
        for given in session.get_inputs():
            shape = [size if isinstance(size, int) else 3 + number for size in given.shape]
            most = 2 if given.name in ("attention_mask", "token_type_ids") else 100
            frame = np.random.default_rng(number).integers(0, most, shape)
            feeds[given.name] = frame.astype(TYPES[given.type])
        return session.run(None, feeds)[0].ravel()

    return classify


if __name__ == "__main__":
    model, output, *accelerator = sys.argv[1:]
    np.save(output, np.concatenate(list(map(open_model(model, *accelerator), range(4)))))
