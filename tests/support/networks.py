"""Small layer lists, and measurements of them on a device whose costs are known."""

import json

import numpy as np

from drivers.simulated.cost import Latency
from sim.calibration import Measurement
from sim.calibration.layer_lists import read_layer_list

KNOWN_COSTS = {
    "per_invoke": "500 us",
    "rates": {"int8": {"conv": "100 GOPS", "depthwise": "10 GOPS", "pool": "2 GOPS"}},
    "channel_multiple": 16,
}


def layer(type, before, after, inputs=(-1,), **fields):
    shapes = {"input_shape": list(before), "output_shape": list(after)}
    return {"type": type, "inputs": list(inputs), **shapes, **fields}


def chain(name, side, channels, types, dtype="TENSOR_QUANT8_ASYMM"):
    shape = (1, side, side, channels)
    layers = [layer(t, shape, shape, [i - 1], kernel=[3, 3]) for i, t in enumerate(types)]
    return {"name": name, "dtype": dtype, "layers": layers}


def varied_networks(count, types=("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")):
    generator = np.random.default_rng(0)
    return [
        chain(
            f"net{index}",
            int(generator.choice([8, 16, 32, 64])),
            int(generator.choice([8, 16, 24, 40, 64, 96])),
            generator.choice(types, generator.integers(1, 7)).tolist(),
        )
        for index in range(count)
    ]


def write_layer_list(path, networks):
    path.write_text("".join(json.dumps(network) + "\n" for network in networks))
    return path


def measure(path, costs=KNOWN_COSTS):
    latency = Latency.model_validate(costs)
    works = {name: network.work for name, network in read_layer_list(path).items()}
    return [Measurement(name, w, latency.estimate(w).latency_ns) for name, w in works.items()]
