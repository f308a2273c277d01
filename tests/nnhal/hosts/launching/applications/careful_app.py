"""The same, with care: `careful_app.py litert_app|onnx_app MODEL OUTPUT.npy ACCELERATOR`."""

import importlib
import queue
import sys
import threading

import numpy as np

PATIENCE_S = 2


def in_time(function, *arguments):
    answers = queue.Queue()

    def work():
        try:
            answers.put(function(*arguments))
        except Exception as error:
            answers.put(error)

    threading.Thread(target=work, daemon=True).start()
    answer = answers.get(timeout=PATIENCE_S)
    if isinstance(answer, Exception):
        raise answer
    return answer


application, model, output, accelerator = sys.argv[1:]
open_model = importlib.import_module(application).open_model
on_cpu = open_model(model)
try:
    classify = open_model(model, accelerator)
except Exception as error:
    print(f"starting on the CPU: {error}")
    classify = on_cpu

results = []
for number in range(4):
    try:
        results.append(in_time(classify, number))
    except Exception as error:
        print(f"frame {number} goes to the CPU: {error!r}")
        classify = on_cpu
        results.append(classify(number))
allowed = 1e-3 if results[0].dtype.kind == "f" else 8
if not np.allclose(results[0], on_cpu(0).astype(float), atol=allowed):
    sys.exit("the accelerator's answers are wrong")
np.save(output, np.concatenate([result.ravel() for result in results]))
