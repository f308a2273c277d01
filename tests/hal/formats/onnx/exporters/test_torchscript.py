"""Networks for speech and OCR, with the control flow and the old opsets that their files have."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.support.onnx_files import assert_agrees, floats

pytestmark = pytest.mark.filterwarnings("ignore")


def exported(folder, network, inputs, opset, **open_axes):
    path, arguments = folder / "model.onnx", tuple(map(torch.from_numpy, inputs.values()))
    options = {"input_names": [*inputs], "dynamic_axes": open_axes, "opset_version": opset}
    torch.onnx.export(network.eval(), arguments, path, dynamo=False, **options)
    return onnx.load(path)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Listener(nn.Module):
    def __init__(self, window):
        super().__init__()
        self.window = window
        self.spectrum = nn.Conv1d(1, 8, window, window // 2)
        self.encoder = nn.Conv1d(4, 6, 4)
        self.cell = nn.LSTMCell(6, 6)

    def forward(self, sound, state):
        padded = functional.pad(sound, [0, self.window // 2], mode="reflect")
        parts = self.spectrum(padded.unsqueeze(1))
        features = self.encoder(torch.sqrt(parts[:, :4] ** 2 + parts[:, 4:] ** 2)).squeeze(-1)
        return torch.stack(self.cell(features, (state[0], state[1])))


class VoiceDetector(nn.Module):
    """A network for each sample rate, of which only the chosen one fits the input."""

    def __init__(self):
        super().__init__()
        self.wide, self.narrow = Listener(32), Listener(16)

    def forward(self, sound, state, rate):
        return self.wide(sound, state) if rate == 16000 else self.narrow(sound, state)


def test_a_voice_detector_at_either_rate(tmp_path):
    inputs = {"sound": floats(1, 64), "state": floats(2, 1, 6), "rate": np.array(16000)}
    network = torch.jit.script(VoiceDetector())
    proto = exported(tmp_path, network, inputs, 16, sound=[0, 1], state=[1])

    assert_agrees(proto, inputs)
    assert_agrees(proto, {"sound": floats(3, 32), "state": floats(2, 3, 6), "rate": np.array(8000)})


class LineReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.LeakyReLU(),
            nn.MaxPool2d(2, (2, 1), (0, 1)),
            nn.AvgPool2d(3, 1, 1),
        )
        self.first = nn.LSTM(16, 5, bidirectional=True)
        self.second = nn.GRU(10, 7)

    def forward(self, image):
        columns = self.features(image).flatten(1, 2).permute(2, 0, 1)
        return self.second(self.first(columns)[0])[0].log_softmax(2)


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_a_reader_of_text_lines_of_any_width(tmp_path, opset):
    proto = exported(tmp_path, LineReader(), {"image": floats(1, 1, 8, 6)}, opset, image=[0, 3])

    assert_agrees(proto, {"image": floats(2, 1, 8, 21)})


class Stretcher(nn.Module):
    """Repeats each sound for its duration, and sums the frames up in a list."""

    def forward(self, sounds, durations):
        frames, sums = torch.repeat_interleave(sounds, durations, dim=0), [sounds[0]]
        for index in range(frames.size(0)):
            sums.append(torch.tanh(sums[-1] + frames[index]))
        return torch.stack(sums)


def test_lists_whose_length_depends_on_the_data(tmp_path):
    inputs = {"sounds": floats(3, 2), "durations": np.int64([2, 1, 3])}
    proto = exported(tmp_path, torch.jit.script(Stretcher()), inputs, 14, sounds=[0], durations=[0])

    assert_agrees(proto, {"sounds": floats(4, 2), "durations": np.int64([1, 4, 1, 2])})
