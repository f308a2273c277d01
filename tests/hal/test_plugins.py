import pytest

from hal import BadInput
from hal.plugins import create_instance


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("class Mine(:\n", "SyntaxError: invalid syntax (mine.py, line 1)"),
        ("\nimport absent\n", "No module named 'absent' (mine.py, line 2)"),
        ("import sys\nsys.exit(0)\n", "cannot be imported: SystemExit"),
        ("class Mime: ...\n", "did you mean `Mime`?"),
        ("class Mine:\n    def __init__(self, port): ...\n", "argument: 'port' None"),
    ],
    ids=["syntax", "import", "exit", "name", "arguments"],
)
def test_a_mistake_in_a_users_class_is_one_message(tmp_path, source, words):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(BadInput) as raised:
        create_instance("mine.py:Mine", tmp_path)
    assert words in f"{raised.value} {raised.value.hint}"
