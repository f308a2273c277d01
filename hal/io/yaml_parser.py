"""Turning YAML text into documents, within limits. No tag can make this build an object."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, StreamMark, YAMLError, YAMLWarning
from ruamel.yaml.events import ScalarEvent, SequenceStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from hal.errors import BadInput, HalWarning
from hal.io.document import ANCHORS_PREFIX, Document

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000
"""Counted after aliases are expanded."""

_MAX_TOP_KEYS = 1000
_TAG = "tag:yaml.org,2002:"
_SCALAR_TYPES: dict[str, Callable[..., object]] = {"int": int, "float": float, "bool": bool}
_ALLOWED_TAGS = {"map", "seq", "null", "str", "timestamp", "value", "merge", *_SCALAR_TYPES}
# YAML allows tabs after a mark, before a comment and at the end of a line, but ruamel does not.
_SEPARATING_BLANKS = re.compile(r"(?<=[:,-])[ \t]++|(?<![ \t])[ \t]++(?=#|\r?$)", re.MULTILINE)
_COMMENT_OR_QUOTE = re.compile(r"""#.*|"[^"\n]*+"|'[^'\n]*+'""")
_BEFORE_A_VALUE = re.compile(r"[-:]\s")
_SPACE_AFTER_COLON = "put a space after the colon of each key"
_SYNTAX_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the backticks",
    "mapping values are not allowed": (
        f"line up the keys, {_SPACE_AFTER_COLON}, and quote any text that holds `: `"
    ),
    "expected <block end>": "line up the keys of one mapping, and the items of one list",
    "undefined alias": "mark a value with `&name` before `*name` uses it",
    "escape": "write paths with `/`, or put the text in single quotes",
    "another document": "remove the `---`, or give each document a file of its own",
}
"""By a phrase of ruamel's message."""


def parse_document(text: str, name: str, file: Path | None = None) -> Document:
    """The value in `text`. Messages call it `name`, and give lines if it is that of a `file`."""
    # Text copied from a web page has no-break spaces, which YAML would take for letters.
    text = _SEPARATING_BLANKS.sub(lambda blanks: " " * len(blanks[0]), text.replace("\xa0", " "))
    return _Parser(name, file).parse(text)


class _PastLimit(MarkedYAMLError):
    """The text may be valid YAML, but there is too much of it."""


class _Budget:
    """Counts values, and refuses too many or too deep."""

    def __init__(self) -> None:
        self._values = self._top_keys = 0

    def spend_on_top_key(self, mark: StreamMark) -> None:
        self._top_keys += 1
        if self._top_keys > _MAX_TOP_KEYS:
            problem = f"the file has over {_MAX_TOP_KEYS:,} top-level keys, as none of nnhal's has"
            raise _PastLimit(problem=problem, problem_mark=mark)

    def spend(self, depth: int, mark: StreamMark) -> None:
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            problem = f"with its aliases expanded, the file has over {MAX_YAML_VALUES:,} values"
            raise _PastLimit(problem=problem, problem_mark=mark)
        if depth > MAX_YAML_DEPTH:
            problem = f"values are nested over the limit of {MAX_YAML_DEPTH} deep"
            raise _PastLimit(problem=problem, problem_mark=mark)


class _BoundedComposer(Composer):
    """Stops as soon as the text itself passes a limit, as parsing all of it would be slow."""

    def __init__(self, loader: YAML | None = None) -> None:
        super().__init__(loader)
        self._budget = _Budget()
        self._depth = 0

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        event = self.parser.peek_event()
        is_name = (
            isinstance(parent, MappingNode) and index is None and isinstance(event, ScalarEvent)
        )
        if isinstance(event, ScalarEvent) and not event.value.isascii():
            # JSON, which is YAML too, spells an emoji as a UTF-16 pair, which ruamel leaves apart.
            event.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if not is_name:
            self._budget.spend(self._depth, event.start_mark)
        elif self._depth == 1 and not event.value.startswith(ANCHORS_PREFIX):
            self._budget.spend_on_top_key(event.start_mark)
        self._depth += 1
        node: Node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Parser:
    def __init__(self, name: str, file: Path | None) -> None:
        self._name = name
        self._file = file
        # The default, round-trip parser leaves marks of its own in folded text.
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Composer = _BoundedComposer
        self._budget = _Budget()

    def parse(self, text: str) -> Document:
        try:
            with warnings.catch_warnings(action="ignore", category=YAMLWarning):
                self._refuse_at_a_glance(text)
                root = self._yaml.compose(text)
            if root is None:
                return Document(None, self._name)
            return self._convert(root, self._place(root.start_mark), 0)
        except _PastLimit as error:
            raise BadInput(str(error.problem), where=self._place(error.problem_mark)) from None
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        # ruamel lets the last three through for some malformed escapes and directives.
        except (YAMLError, ValueError, AssertionError, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"not valid YAML: {cause}", where=self._name) from None

    def _refuse_at_a_glance(self, text: str) -> None:
        """Parsing takes seconds for each 100 kB, so what shows without it is refused first."""
        if self._file:
            first = next(itertools.islice(YAML().parse(text), 2, None), None)
            if isinstance(first, SequenceStartEvent):
                raise BadInput("the file should hold `key: value` lines", where=self._name)
        bare = _COMMENT_OR_QUOTE.sub("", text)
        if max(bare.count(","), len(_BEFORE_A_VALUE.findall(bare))) > MAX_YAML_VALUES:
            raise BadInput(f"the file has over {MAX_YAML_VALUES:,} values", where=self._name)

    def _place(self, mark: StreamMark | None) -> str:
        return f"{self._name}:{mark.line + 1}" if self._file and mark else self._name

    def _syntax_error(self, error: MarkedYAMLError) -> BadInput:
        problem = str(error.problem).removeprefix("but ")
        hint = next((hint for phrase, hint in _SYNTAX_HINTS.items() if phrase in problem), None)
        if hint is None and self._file and error.context and error.context_mark:
            hint = f"this was found {error.context} from line {error.context_mark.line + 1}"
        where = self._place(error.problem_mark)
        return BadInput(f"not valid YAML: {problem}", where=where, hint=hint)

    def _convert(self, node: Node, place: str, depth: int) -> Document:
        self._budget.spend(depth, node.start_mark)
        tag = str(node.tag).removeprefix(_TAG)
        if tag not in _ALLOWED_TAGS:
            raise BadInput(f"the tag `{tag}` is not allowed", where=place, hint="remove it")
        value: object
        if isinstance(node, MappingNode):
            value = self._mapping(node, depth)
        elif isinstance(node, SequenceNode):
            value = [self._convert(n, self._place(n.start_mark), depth + 1) for n in node.value]
        else:
            value = self._scalar(node, tag, place)
        return Document(value, place, self._file, has_anchor=node.anchor is not None)

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Document]:
        inherited: dict[str, Document] = {}
        own: dict[str, Document] = {}
        for key, value in node.value:
            place = self._place(key.start_mark)
            if not isinstance(key.value, str):
                raise BadInput("a key should be a name", where=place)
            item = self._convert(value, place, depth + 1)
            if item.value is None and value.value == "":
                _report_empty(key.value, place, in_braces=bool(node.flow_style))
            if key.tag == f"{_TAG}merge":
                inherited = _merged(item) | inherited
            elif key.value in own:
                hint = f"remove it here or at {own[key.value].place}"
                raise BadInput(f"the key `{key.value}` appears twice", where=place, hint=hint)
            else:
                own[key.value] = item
        return inherited | own

    def _scalar(self, node: Node, tag: str, place: str) -> object:
        if tag == "null":
            return None
        if tag not in _SCALAR_TYPES:
            return node.value
        try:
            return _SCALAR_TYPES[tag](self._yaml.constructor.construct_object(node))
        except (ValueError, LookupError, YAMLError):
            raise BadInput(f"`{node.value[:40]}` is not a valid {tag}", where=place) from None


def _merged(item: Document) -> dict[str, Document]:
    """What a merge key brings in. Of a list of mappings, the earlier wins."""
    entries: dict[str, Document] = {}
    for source in item.value if isinstance(item.value, list) else [item]:
        if not isinstance(source.value, dict):
            hint = "write `<<: *name`, after a mapping that is marked `&name`"
            raise BadInput("`<<` should merge a mapping", where=item.place, hint=hint)
        entries = source.value | entries
    return entries


def _report_empty(key: str, place: str, *, in_braces: bool) -> None:
    """YAML reads a missing value as null, which counts as left out and so would pass unseen."""
    if not in_braces:
        message = f"{place}: `{key}` has no value, so it is left out; write `null` if that is meant"
        warnings.warn(message, HalWarning, stacklevel=1)
        return
    # `{factor: 2,5}` is a factor of 2 and a key `5`.
    if ":" in key:
        hint = _SPACE_AFTER_COLON
    elif key[:1].isdigit():
        hint = "between braces a comma ends a value: write numbers without one, as in `2.5`"
    else:
        hint = "give it one, or put a list between `[` and `]`, or text with braces in quotes"
    raise BadInput(f"`{key}` is read as a key with no value", where=place, hint=hint)
