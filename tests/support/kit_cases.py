"""A case as it stands in a file."""


def relu_case(**changes):
    """RELU of [-2, 5], which is [0, 5]."""
    tensor = {"type": "TENSOR_FLOAT32", "shape": [2]}
    graph = {
        "operands": [tensor, tensor],
        "operations": [{"type": "RELU", "inputs": [0], "outputs": [1]}],
        "inputs": [0],
        "outputs": [1],
    }
    return {
        "name": "relu",
        "model": {"main": graph},
        "inputs": [{"shape": [2], "value": [-2, 5]}],
        "outputs": [{"shape": [2], "value": [0, 5]}],
    } | changes


def expecting(*values, **fields):
    return [{"shape": [len(values)], "value": values, **fields}]
