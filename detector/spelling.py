"""From what a user types, in a flag, a variable or YAML, to a value of the setting's type."""

import difflib
import math
import os
import re
import types
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec.structs import fields

from detector.errors import UsageError
from detector.text import SECRET_WORD

DURATIONS = {
    *("checkpoint_interval", "min_duration", "no_data_after", "evict_after", "grid", "lateness", "max_age", "--for"),
    *("limits.for", "max_page_age", "kafka.commit_interval", "kafka.snapshot_interval"),
    *("kafka.timeout", "kafka.session_timeout", "kafka.drain_timeout"),
    *("mqtt.timeout", "mqtt.session_expiry", "mqtt.outage_after"),
}
"""The keys that hold seconds, and so may be spelt with a unit."""
PATHS = {
    *("source", "scores", "events", "rejects", "state", "registry_ca"),
    *("kafka.ca_file", "kafka.cert_file", "kafka.key_file", "kafka.key_password_file", "kafka.password_file"),
    *("kafka.token_file", "kafka.token_ca_file"),
    *("mqtt.ca_file", "mqtt.cert_file", "mqtt.key_file", "mqtt.password_file"),
}
"""The keys that may hold a path, and so may start with `~`, which no shell expands in a file or after `=`."""
ADDRESSES = ("source", "notify", "webhook")
"""The keys that may hold a list of URLs."""
SCHEME = r"\s*[A-Za-z0-9+]+://"
QUOTED = re.compile(r"""(?P<syntax>'(?:<[a-z ]+>|[^\w\\]|\\t)')|['"].*""")
"""In YAML's complaint: a sign or a token's name, in quotes; or else the rest from a quote on."""
UNIT_SECONDS = {"": 1.0, "ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86_400.0, "w": 604_800.0}
TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
WANTED = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}

Settings = TypeVar("Settings", bound=msgspec.Struct)


class Bare(str):
    """An unquoted YAML word, kept as it was spelt: YAML would read a field named `off` as false and `010` as 8."""

    meaning: Any


def read_yaml(text: str | bytes, place: str) -> Any:
    """The document, with every number, truth value and date left as a Bare word."""
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            return super().construct_object(node, deep=True)  # which refuses a list that contains itself

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            seen = set()
            for key, value in node.value:
                if (name := str(key.value)) in seen:
                    shown = _cut(name) if value.value != "" else "a key with no value"  # it may be part of a password
                    raise yaml.MarkedYAMLError(problem=f"{shown} is set twice", problem_mark=key.start_mark)
                seen.add(name)
            for (before, secret), (key, value) in pairwise(node.value if node.flow_style else ()):
                touches = key.start_mark.index == secret.end_mark.index + 1
                if touches and value.value == "" and re.search(SECRET_WORD, str(before.value), re.IGNORECASE):
                    raise yaml.MarkedYAMLError(problem="a value with a comma needs quotes", problem_mark=key.start_mark)
            return super().construct_mapping(node, deep)

    def bare(loader: Loader, node: yaml.ScalarNode) -> Bare:
        word = Bare(node.value)
        word.meaning = yaml.SafeLoader.yaml_constructors[node.tag](loader, node)
        return word

    for tag in ("bool", "int", "float"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", bare)
    for tag in ("timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{place}{line}: {_unquoted(error.problem or '')}") from None
    except (yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageError(f"{place} is not YAML in UTF-8: {_unquoted(str(error).splitlines()[0])}") from None


def _unquoted(problem: str) -> str:
    """YAML's complaint without the words that it quotes, which may be a password that began with `*` or `!`."""
    shown = QUOTED.sub(lambda match: match["syntax"] or "(not shown)", problem)
    return shown if shown == problem else f"{shown}; a value that starts with a sign needs quotes"


def convert(value: Any, kind: Any, key: str, place: str = "") -> Any:
    """`value` as a `kind`. `place` starts the message of any error."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return convert(value, parts[0], key, place)
    if kind is Any:
        return _as_written(value)
    if origin in (Union, types.UnionType):
        return None if value is None and type(None) in parts else _first_fit(value, parts, key, place)
    if origin in (tuple, list):
        return origin(_items(value, parts if origin is tuple else (*parts, ...), key, place))
    if origin is dict:
        given = _mapping(value, key, place)
        return {str(name): convert(item, parts[1], f"{key}.{name}", place) for name, item in given.items()}
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return value if isinstance(value, kind) else _section(_mapping(value, key, place), kind, key, place)
    if isinstance(value, str) and key not in PATHS:
        value = require_text(value, f"{place}{key}")
    try:
        return _word(value, kind, key)
    except (ValueError, KeyError):
        raise _misfit(value, [kind], key, place) from None
    except OverflowError:
        raise UsageError(f"{place}{key} is too large: {value}") from None


def build(owner: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Settings from values that are named as in the file and already converted."""
    names = {field.encode_name: field.name for field in fields(owner)}
    return owner(**{names[key]: value for key, value in values.items()})


def seconds(text: str) -> float:
    """
    >>> seconds("90"), seconds("5m"), seconds("1.5h")
    (90.0, 300.0, 5400.0)
    """
    number = text.rstrip("mshdw")
    length = float(number) * UNIT_SECONDS[text[len(number) :]]
    if not 0 <= length < math.inf:
        raise ValueError(text)
    return length


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known word most like this one, if any is alike enough."""
    return next(iter(difflib.get_close_matches(word, list(known), 1, likeness)), None)


def unknown_key(key: str, known: list[str], place: str, parent: str = "") -> UsageError:
    """A key in the wrong section is pointed to the right one."""
    misplaced = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    near = misplaced[0] if misplaced else nearest(key, known, likeness=0)
    return UsageError(f"{place}unknown key {parent}{_cut(key)}; did you mean {near}?")


def _cut(key: str) -> str:
    """A value that ran into its key may be a password."""
    return re.sub(r"([:=\s]).+", r"\1…", key, flags=re.DOTALL)


def require_text(text: str, name: str) -> str:
    """A flag or a variable may hold any bytes. The error does not show them, since they may be a secret."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # which joins the halves that JSON escapes
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8 text: check the terminal's encoding") from None


def _word(value: Any, kind: Any, key: str) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError(value)
    text = str(value)
    if get_origin(kind) is Literal:
        return {str(choice): choice for choice in get_args(kind)}[text]
    if kind is bool:
        return TRUTHS[text.lower()]
    if kind is float:
        return seconds(text) if key in DURATIONS else float(re.sub(r"\.(?=inf$)", "", text))
    if kind is int and abs(int(text)) >= 2**63:
        raise OverflowError
    if key in PATHS and "\0" in text:
        raise ValueError(text)
    return os.path.expanduser(text) if key in PATHS else kind(text)


def _first_fit(value: Any, kinds: tuple[Any, ...], key: str, place: str) -> Any:
    choices = [kind for kind in kinds if kind is not type(None)]
    if len(choices) == 1:
        return convert(value, choices[0], key, place)
    if isinstance(value, Bare) and type(value.meaning) in choices:
        return value.meaning
    if type(value) in choices:
        return value
    for kind in choices:
        try:
            return convert(value, kind, key, place)
        except UsageError:
            continue
    raise _misfit(value, choices, key, place)


def _items(value: Any, kinds: tuple[Any, ...], key: str, place: str) -> list[Any]:
    """A list is a YAML list, or one text with commas. A text for a list of mappings is YAML."""
    items = value
    if isinstance(value, str):
        holds_sections = isinstance(kinds[0], type) and issubclass(kinds[0], msgspec.Struct)
        items = (read_yaml(value, f"{place}{key}") or []) if holds_sections else _split(value, key)
    if not isinstance(items, list | tuple):
        items = [items]
    if kinds[-1] is ...:
        kinds = kinds[:1] * len(items)
    if len(items) != len(kinds):
        raise UsageError(f"{place}{key} takes {len(kinds)} items with commas between them, not {len(items)}")
    return [convert(item, kind, key, place) for item, kind in zip(items, kinds, strict=True)]


def _split(text: str, key: str) -> list[str]:
    """An address may have commas of its own, so there a new item starts only at a scheme.

    >>> _split("a, b,", "source"), _split("kafka://a:1,b:1/c,d", "source")
    (['a', 'b'], ['kafka://a:1,b:1/c,d'])
    """
    has_addresses = key in ADDRESSES and re.match(SCHEME, text)
    items = re.split(rf"[,\s]\s*(?={SCHEME})" if has_addresses else ",", text)
    return [item.strip().removesuffix(",") for item in items if item.strip()]


def _mapping(value: Any, key: str, place: str) -> Mapping[str, Any]:
    given = read_yaml(value, f"{place}{key}") if isinstance(value, str) else value
    if not isinstance(given, Mapping):
        raise UsageError(f"{place}{key} must be a mapping, such as {{name: value}}")
    return given


def _section(given: Mapping[str, Any], owner: type[Settings], key: str, place: str) -> Settings:
    kinds = {field.encode_name: field.type for field in fields(owner)}
    for name in given:
        if name not in kinds:
            raise unknown_key(str(name), list(kinds), place, f"{key}.")
    for field in fields(owner):
        if field.required and field.encode_name not in given:
            raise UsageError(f"{place}{key} needs {field.encode_name}")
    values = {name: convert(item, kinds[name], f"{key}.{name}", place) for name, item in given.items()}
    try:
        return build(owner, values)
    except UsageError as error:
        raise UsageError(f"{place}{key}: {error}") from None


def _as_written(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_written(item) for item in value]
    return value.meaning if isinstance(value, Bare) else value


def _misfit(value: Any, kinds: Iterable[Any], key: str, place: str) -> UsageError:
    wanted = WANTED | ({float: "a duration such as 90, 30s, 5m or 2h"} if key in DURATIONS else {})
    choices = [str(word) for kind in kinds for word in get_args(kind) or [wanted.get(kind, "a mapping")]]
    given = repr(str(value)) if isinstance(value, str | int | float) else "empty" if value is None else "several values"
    either = " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
    return UsageError(f"{place}{key} must be {either}, not {given}")
