"""A real plug-in provider for ONNX Runtime."""

import os

import onnxruntime
import pytest


def openvino_plugin():
    """Its package. Where that is absent the test skips, except in CI."""
    if not os.environ.get("CI"):
        pytest.importorskip("onnxruntime_ep_openvino")
    import onnxruntime_ep_openvino

    vendors = {each.device.vendor for each in onnxruntime.get_ep_devices()}
    if not any("intel" in vendor.lower() for vendor in vendors):
        pytest.skip("OpenVINO's plug-in finds a device only on Intel's processors")
    return onnxruntime_ep_openvino
