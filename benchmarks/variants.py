"""Copies of the package in which some of the model's constants have other values.

The source is rewritten, so a constant that is derived from another, or imported elsewhere, follows.
"""

import ast
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

PACKAGE = Path(__file__).resolve().parents[1] / "detector"
DECIDING = (
    "stages/**/*.py",
    "maths/empirical.py",
    "maths/long_run.py",
    "engine/calibration.py",
    "engine/founding.py",
    "engine/regression.py",
    "joining.py",
    "offsets.py",
    "paging/*.py",
    "row.py",
)
"""The files under model/ whose constants shape a verdict."""
FIXED = {"CONTEXT", "DAYS", "HOURS", "MIXING_UNIT", "BLAMED_ROOM", "FIRST_ROOM", "FULL_ROOM", "CAP"}
"""Codes, units and the sizes of tables, which nobody tuned."""
LEAST_COUNT = 10
"""A smaller whole number cannot move by a tenth."""

Constants = dict[str, Any]
"""Values by `module.NAME`, such as `stages.context.RIDGE`."""


def _literals(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """The module's constants that are written as a number or a tuple of numbers."""
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            target, value = statement.targets[0], statement.value
            several = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
            for name, node in zip(target.elts, value.elts, strict=True) if several else [(target, value)]:
                if isinstance(name, ast.Name) and name.id.isupper() and _is_numeric(node):
                    yield name.id, node


def _is_numeric(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_numeric, node.elts))
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def constants(package: Path = PACKAGE) -> Constants:
    model = package / "model"
    return {
        ".".join([*path.relative_to(model).with_suffix("").parts, name]): ast.literal_eval(node)
        for pattern in DECIDING
        for path in sorted(model.glob(pattern))
        for name, node in _literals(ast.parse(path.read_bytes()))
        if name not in FIXED
    }


def nudged(share: float, rng: np.random.Generator) -> Constants:
    """The constants that change when each is moved by up to this share. Of one just under 1, the gap to 1 moves."""

    def move(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(move, value))
        factor = rng.uniform(1 - share, 1 + share)
        if isinstance(value, int):
            return round(value * factor) if value >= LEAST_COUNT else value
        return 1 - (1 - value) * factor if 1 / (1 + share) < value < 1 else value * factor

    return {name: moved for name, value in constants().items() if (moved := move(value)) != value}


def write(folder: Path, changes: Mapping[str, Any]) -> None:
    """Put the package in this folder, with these constants."""
    if unknown := changes.keys() - constants().keys():
        raise LookupError(f"the model has no constant {', '.join(sorted(unknown))}")
    copy = shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    for module in {name.rpartition(".")[0] for name in changes}:
        path = copy.joinpath("model", *module.split(".")).with_suffix(".py")
        source = path.read_bytes()
        lines = source.splitlines(keepends=True)
        for name, node in reversed(list(_literals(ast.parse(source)))):
            if (value := changes.get(f"{module}.{name}")) is not None:
                first, last = node.lineno - 1, node.end_lineno - 1
                before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
                lines[first : last + 1] = [before + repr(value).encode() + after]
        path.write_bytes(b"".join(lines))
