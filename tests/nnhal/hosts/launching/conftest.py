import pytest

from tests.support.hosts import small_onnx, small_tflite


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, which has a small model for each host."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "litert_app.model").write_bytes(small_tflite())
    (tmp_path / "onnx_app.model").write_bytes(small_onnx())
    return tmp_path
