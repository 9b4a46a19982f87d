"""A safe YAML reader that leaves every scalar but null as text.

The typed settings convert the text later. So a condition may be called `no`, and `1e-3` is a valid learning rate,
although YAML 1.1 reads the first as False and the second as a string.
"""

import re
import unicodedata
from pathlib import Path
from typing import Any, ClassVar

import yaml

from hpca_mode.errors import HpcaError

MAX_FILE_BYTES = 2**20
#: The limit on a document's nodes once its aliases are expanded, so that a short file cannot stand for a vast one.
MAX_NODES = 2**20
_UNUSUAL_SPACE = r"(?P<space>[\xa0\u2000-\u200b\u202f\u205f\u3000])"
#: An unusual space in a line's indentation, between its first key and the colon, or just after that colon.
_MISPLACED_SPACES = (
    re.compile(rf"[ -]*{_UNUSUAL_SPACE}"),
    re.compile(rf"[ -]*[\w.-]+ *{_UNUSUAL_SPACE}\s*:"),
    re.compile(rf"[ -]*[\w.-]+ *: *{_UNUSUAL_SPACE}"),
)


def _null_and_merge_resolvers() -> dict[Any, Any]:
    kept = {}
    for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items():
        kept[first_character] = [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    return kept


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for key_and_value in node.value for child in key_and_value]
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    return []


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = _null_and_merge_resolvers()  # type: ignore[misc]

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._expanded_sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Compose a node, and reject it if it would expand to more than `MAX_NODES` nodes."""
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        assert node is not None
        if is_alias:
            return node
        # A child without a size is still being composed. It contains itself, and would expand for ever.
        size = 1 + sum(self._expanded_sizes.get(child, MAX_NODES) for child in _children(node))
        if size > MAX_NODES:
            raise yaml.MarkedYAMLError(problem="its aliases expand past the limit", problem_mark=node.start_mark)
        self._expanded_sizes[node] = size
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Compose a mapping, and reject it if it repeats a key."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def _check_spaces(text: str | bytes, origin: str) -> None:
    """Raise HpcaError if a space that YAML takes for a letter indents a line, or is next to a key's colon.

    Text that is copied from a web page or a word processor has such spaces.
    """
    reader = yaml.reader.Reader(text)  # It decodes the text as the loader will.
    reader.update(len(text))
    for number, line in enumerate(reader.buffer.splitlines(), start=1):
        for pattern in _MISPLACED_SPACES:
            if found := pattern.match(line):
                space = found["space"]
                raise HpcaError(
                    f"{origin}, line {number}: it has a {unicodedata.name(space).lower()} (U+{ord(space):04X}), which "
                    "YAML does not read as a space; replace it with an ordinary one"
                )


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML text, or raise an HpcaError whose message starts with `origin`."""
    try:
        _check_spaces(text, origin)
        return yaml.load(text, _TextLoader)
    except HpcaError:
        raise  # It is a ValueError too, which the last clause would reword.
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise HpcaError(f"{origin}{line}: {error.problem}{hint}") from error
    except (yaml.YAMLError, RecursionError, ValueError, KeyError, AttributeError) as error:
        reason = str(error).splitlines()[0]
        raise HpcaError(f"{origin} is not YAML that can be read, in UTF-8 or UTF-16 ({reason})") from error


def read_yaml(path: Path) -> Any:
    """Parse a YAML file in UTF-8 or UTF-16, or raise HpcaError if it is invalid or too large."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise HpcaError(f"{path} is over the limit of 1 MiB for a study file")
    return parse_yaml(path.read_bytes(), str(path))
