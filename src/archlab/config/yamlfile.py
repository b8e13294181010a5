"""Reads YAML 1.2 into a document, within limits."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from archlab.config.document import Document, Where
from archlab.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000  # with aliases expanded

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("null", "bool", "int", "float")}


def read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from None
    return parse(content, lambda line: f"{path}:{line}")


def parse(content: bytes | str, place: Callable[[int], str]) -> Document:
    """`place` turns a line number into the words that errors use for it."""
    if len(content) > MAX_BYTES:
        raise InputError(f"this is over the limit of {MAX_BYTES // 1024} kB for YAML", origin=place(1))
    try:
        _check_depth(content, place)
        yaml = YAML(typ="safe", pure=True)
        root = yaml.compose(content)
        reader = _Reader(yaml, place)
        return Document(root and reader.value(root, ()), {(): place(1)} | reader.origins)
    except YAMLError as error:
        raise _syntax_error(error, content, place) from None


def assignment(text: str, prefix: str = "") -> tuple[str, Document]:
    """`KEY=VALUE`, with the value read as YAML."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError("write this as KEY=VALUE, such as search.trials=3 or k=2", origin=prefix + text)
    return key.strip(), parse(value, lambda _: prefix + key)


def _check_depth(content: bytes | str, place: Callable[[int], str]) -> None:
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(content):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1
            raise InputError(f"this is nested past the limit of {MAX_DEPTH} levels", origin=place(line))


def _syntax_error(error: Any, content: bytes | str, place: Callable[[int], str]) -> InputError:
    if not hasattr(error, "problem"):
        return InputError(f"this is not UTF-8 text ({error.reason}); save it as UTF-8", origin=place(1))
    problem = f"this is not valid YAML: {error.problem}"
    if "'\\t'" in problem:
        problem += "; use spaces, not tabs"
    elif b"\xc2\xa0" in (content.encode() if isinstance(content, str) else content):
        problem += "; there are no-break spaces here, as from a web page, so retype them as plain ones"
    elif error.context and error.context_mark:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    return InputError(problem, origin=place(error.problem_mark.line + 1))


class _Reader:
    """Turns nodes into plain values, noting the line of each."""

    def __init__(self, yaml: YAML, place: Callable[[int], str]) -> None:
        self.yaml, self.place = yaml, place
        self.origins: dict[Where, str] = {}
        self.count = 0

    def value(self, node: Node, where: Where) -> Any:
        self.count += 1
        self.origins.setdefault(where, self._line(node))
        if self.count > MAX_VALUES or len(where) > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values and {MAX_DEPTH} levels"
            raise InputError(f"this expands past the limit of {limit}", origin=self._line(node))
        if isinstance(node, SequenceNode):
            return [self.value(item, (*where, index)) for index, item in enumerate(_children(node))]
        if isinstance(node, MappingNode):
            return self._mapping(node, where)
        try:
            return self.yaml.constructor.construct_object(node) if node.tag in _PLAIN_TAGS else node.value
        except (ValueError, KeyError):
            raise InputError(f"{node.value!r:.40} can't be read", *where, origin=self._line(node)) from None

    def _mapping(self, node: MappingNode, where: Where) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        children = list(_children(node))
        if len(children) % 2:
            raise InputError("a parenthesis is left open", *where, origin=self._line(node))
        for key, item in zip(children[::2], children[1::2], strict=True):
            at = self._line(key)
            if not isinstance(key, ScalarNode):
                raise InputError("a key should be plain text", *where, origin=at)
            if key.tag == _TAG + "merge":
                for part in item.value if isinstance(item, SequenceNode) else [item]:
                    shared = self.value(part, (*where, "<<"))
                    if not isinstance(shared, dict):
                        raise InputError("only mappings can be merged with <<", *where, origin=at)
                    merged = shared | merged
                continue
            path = (*where, key.value)
            if key.value in own:
                raise InputError(f"this key repeats {self.origins[path]}; keep one", *path, origin=at)
            self.origins[path] = at
            own[key.value] = self.value(item, path)
        return merged | own

    def _line(self, node: Node) -> str:
        return self.place(node.start_mark.line + 1)


def _children(node: Node) -> Iterator[Node]:
    """A collection's nodes, with `B(3,3)` put together again where flow style split it at the commas."""
    nodes = iter(node.value if isinstance(node, SequenceNode) else chain.from_iterable(node.value))
    for position, child in enumerate(nodes):
        if getattr(node, "flow_style", False) and isinstance(child, ScalarNode) and not child.style:
            text = child.value
            while text.count("(") > text.count(")") and isinstance(rest := next(nodes, None), ScalarNode):
                text += f",{rest.value}" if rest.value else ""
            if text != child.value:
                child = ScalarNode(_TAG + "str", text, child.start_mark, child.end_mark)
                if isinstance(node, MappingNode) and position % 2:
                    next(nodes, None)  # the last piece was read as a key, and given an empty value
        yield child
