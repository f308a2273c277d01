import pytest

from hal.io.json_files import parse_json


@pytest.mark.parametrize(
    ("spelt", "text"),
    [
        (r"\ud83d\ude00", "\N{GRINNING FACE}"),
        (r"a\ud83d", "a\N{REPLACEMENT CHARACTER}"),
        (r"\uDE00\ud83d\ude00", "\N{REPLACEMENT CHARACTER}\N{GRINNING FACE}"),
        (r"C:\\ud83d", r"C:\ud83d"),
    ],
)
def test_half_a_character_is_replaced_in_keys_and_values(spelt, text):
    assert parse_json(f'{{"{spelt}": "{spelt}"}}') == {text: text}
