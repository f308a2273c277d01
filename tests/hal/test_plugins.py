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


@pytest.mark.parametrize("call", ["json.loads('[')", "numpy.linalg.inv([[0]])"])
def test_the_place_of_an_error_is_the_users_line_and_not_a_librarys(tmp_path, call):
    (tmp_path / "mine.py").write_text(f"import json, numpy\n\n{call}\n")
    with pytest.raises(BadInput, match=r"\(mine.py, line 3\)$"):
        create_instance("mine.py:Mine", tmp_path)


def test_a_file_without_a_class_name_is_told_its_classes(tmp_path):
    (tmp_path / "mine.py").write_text("from hal import Driver\nclass Mine(Driver): ...\n")
    with pytest.raises(BadInput) as raised:
        create_instance("mine.py", tmp_path)
    assert raised.value.hint == "write `mine.py:Mine`"
