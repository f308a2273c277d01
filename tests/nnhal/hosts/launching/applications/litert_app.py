"""An application as a vendor's example has it: `litert_app.py MODEL OUTPUT.npy [DELEGATE]`."""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate

OPTIONS = {"backend_type": "htp"}


def open_model(path, library=None):
    """A function from a frame's number to the model's output."""
    delegates = [load_delegate(library, OPTIONS)] if library else None
    interpreter = Interpreter(model_path=path, experimental_delegates=delegates)
    interpreter.allocate_tensors()
    given, taken = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def classify(number):
        frame = np.random.default_rng(number).integers(0, 100, given["shape"])
        interpreter.set_tensor(given["index"], frame.astype(given["dtype"]))
        interpreter.invoke()
        return interpreter.get_tensor(taken["index"])

    return classify


if __name__ == "__main__":
    model, output, *accelerator = sys.argv[1:]
    np.save(output, list(map(open_model(model, *accelerator), range(4))))
