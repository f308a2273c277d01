"""Small scenarios whose answers can be worked out by hand."""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from hal.formats.model_files import write_model
from hal.model.builder import ModelBuilder
from sim.scenario.study import load_study
from sim.simulation import run_study

MS = 1_000_000


def chain_model():
    """RELU, TANH and LOGISTIC, on 64 bytes."""
    builder = ModelBuilder("chain")
    return builder.build(builder.logistic(builder.tanh(builder.relu(builder.input((1, 16))))))


def forked_model():
    """A RELU, then a TANH beside a LOGISTIC, and their MAXIMUM."""
    builder = ModelBuilder("forked")
    x = builder.relu(builder.input((1, 16)))
    return builder.build(builder.maximum(builder.tanh(x), builder.logistic(x)))


def dense_model(name, units):
    """One layer with `4 * 250 * units` bytes of weights, and `4 * units` of bias."""
    builder = ModelBuilder(name)
    weights, bias = np.ones((units, 250), np.float32), np.zeros(units, np.float32)
    return builder.build(builder.fully_connected(builder.input((1, 250)), weights, bias))


def _lasting_folder():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def tiny_decoder(width=8):
    """The folder of a Llama with one layer, two heads, a block twice as wide, and 16 words."""
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "vocab_size": 16}
    shape = {"num_hidden_layers": 1, "num_attention_heads": 2, "tie_word_embeddings": True}
    folder = _lasting_folder()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **sizes, **shape}))
    return str(folder)


@functools.cache
def saved(make_model=chain_model, *arguments):
    folder = _lasting_folder()
    write_model(make_model(*arguments), folder / "model.json")
    return str(folder / "model.json")


def device(ms, **keys):
    return {"latency": {"per_invoke": f"{ms} ms"}, **keys}


def stream(arrival="100 Hz", **keys):
    pattern = {"periodic": arrival} if isinstance(arrival, str) else arrival
    return {"model": saved(), "arrival": pattern, "devices": ["npu"], **keys}


def once(at_ms, **keys):
    """A stream of a single request."""
    return stream({"periodic": "1000 s", "start": f"{at_ms} ms"}, **keys)


def scenario(streams=None, duration="1 s", *, npu=None, dsp=None, cpu=None, **keys):
    """By default, the NPU takes 2 ms, the DSP 4 ms and the CPU 8 ms. A lone stream is `s`."""
    streams = streams or stream()
    return {
        "duration": duration,
        "devices": {"npu": npu or device(2), "dsp": dsp or device(4), "cpu": cpu or device(8)},
        "streams": {"s": streams} if "arrival" in streams else streams,
        **keys,
    }


def run(*arguments, trace=False, **keys):
    return run_study(load_study(scenario(*arguments, **keys)), trace=trace)


def fault(kind, device="npu", **keys):
    return {"kind": kind, "device": device, **keys}


def latencies_ms(result, name="s"):
    return (result.requests[name].latency_ns / MS).tolist()


def routes(result, name="s"):
    requests = result.requests[name]
    return [requests.routes[number] for number in requests.route]


def devices_used(result, name="s"):
    return [" ".join(step.device for step in route.steps) for route in routes(result, name)]
