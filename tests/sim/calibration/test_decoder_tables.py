import pytest

from sim.calibration import read_measurements
from tests.support.decoders import write_config

HEADER = "network,precision,prompt_tokens,new_tokens,context_tokens,first_token_ms,tokens_per_s"


def read(folder, text, **choice):
    write_config(folder / "models")
    (folder / "times.csv").write_text(text)
    return read_measurements(folder / "times.csv", folder / "models", **choice)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\nsmall,w8a8,128,64,,250.5,12.5",
        "Model;Seqlen;New tokens;TTFT (s);Tokens/s;Memory (MB)\nSMALL;128;64;0,2505;12,5;700",
        f"{HEADER}\nsmall,w8a8,128,64,,250.5,\nsmall,W8A8,128.0,64,,,12.5",
        f"{HEADER}\n" + "".join(f"small,,128,64,,{n}.5,{n / 20}\n" for n in (240, 250, 300)),
    ],
)
def test_a_table_gives_the_first_token_and_the_time_of_each_other(tmp_path, text):
    measurements = read(tmp_path, text, precision="w8a8")

    assert [(m.name, m.phase, m.latency_ns) for m in measurements] == [
        ("small", "prefill", pytest.approx(250.5e6)),
        ("small", "decoding", pytest.approx(80e6)),
    ]


def test_rows_of_other_settings_are_not_repeats(tmp_path):
    rows = ["w8a8,128,64,", "w4a16,128,64,", "w8a8,256,64,", "w8a8,256,,512"]

    measurements = read(tmp_path, HEADER + "".join(f"\nsmall,{row},10," for row in rows))

    assert [sum(weight for _, weight in m.calls) for m in measurements] == [1, 1, 1, 2]
