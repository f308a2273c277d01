"""The manual's `sh` examples run, with stand-ins for the reader's own files.

A whole `conform` is narrowed to a few checks. test_cluster.py runs the example of a cluster.
"""

import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from hal import ModelBuilder, write_model
from tests.support.manual import PAGES, ROOT, blocks, run, save_files, shell_lines
from tests.support.openvino import openvino_plugin

pytestmark = pytest.mark.slow


def write_relu(path):
    b = ModelBuilder()
    write_model(b.build(b.relu(b.input([1, 8, 8, 3]))), path)


def assert_passes(line, folder):
    is_whole = " conform " in line and "--only" not in line
    printed = run(line + " --only 'RELU/float32/[01]'" * is_whole, folder)
    assert "PASS" in printed.split(), printed


def test_no_other_page_has_such_an_example():
    assert {page.stem for page in PAGES if shell_lines(page)} == {
        *("README", "studies", "c-library", "command-driver", "conformance", "litert"),
        *("onnxruntime", "writing-a-driver"),
    }


def test_a_delegate(tmp_path):
    source = ROOT / "tests/drivers/litert/relu_delegate.c"
    run(f"cc -shared -fPIC -o libacme_delegate.so '{source}'", tmp_path)
    write_relu(tmp_path / "model.tflite")
    for line in shell_lines("litert.md"):
        assert_passes(line, tmp_path)


def test_a_provider(tmp_path):
    """On some processors OpenVINO computes in 16 bits by default, and then it rightly fails."""
    openvino_plugin()
    write_relu(tmp_path / "model.onnx")
    _install, *lines = shell_lines("onnxruntime.md")
    for line in lines:
        narrowed = line.replace("CONV_2D/float32", "'CONV_2D/float32/[01]'")
        printed = run(f"{narrowed} || test $? = 1", tmp_path)
        assert re.search("^(PASS|FAIL:)", printed, re.MULTILINE), printed


def test_a_compiler(tmp_path, monkeypatch):
    if not os.environ.get("CI"):
        pytest.importorskip("iree.compiler")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "iree.yaml").write_text(blocks("command-driver.md")[0][2])
    write_relu(tmp_path / "model.tflite")
    for line in shell_lines("command-driver.md"):
        assert_passes(line, tmp_path)


def test_an_installed_driver_and_photos(tmp_path, monkeypatch):
    project, photos = tmp_path / "project", tmp_path / "photos"
    project.mkdir()
    photos.mkdir()
    save_files("writing-a-driver.md", project)
    [settings] = [body for _, kind, body in blocks("writing-a-driver.md") if kind == "toml"]
    (project / "pyproject.toml").write_text(settings)
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    Image.fromarray(pixels).save(photos / "noise.jpg")
    write_relu(tmp_path / "mobilenet.tflite")
    install, conform = shell_lines("writing-a-driver.md")

    # Beside the test, so that the environment stays as it was.
    run(install.replace("-e", "--no-deps --target ../installed"), project)
    shutil.rmtree(project)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))

    for line in (conform, *shell_lines("conformance.md")):
        assert_passes(line, tmp_path)


def test_a_program_that_loads_the_c_library_by_name(tmp_path):
    (tmp_path / "run_converted_model.py").write_text(
        "from ctypes import CDLL, byref, c_uint32\n"
        "count = c_uint32()\n"
        "status = CDLL('libneuralnetworks.so').ANeuralNetworks_getDeviceCount(byref(count))\n"
        "print(status, count.value)\n"
    )
    run("nnhal ndk build ndk", tmp_path)
    [line] = shell_lines("c-library.md")
    assert run(line, tmp_path).split() == ["0", "4"]
