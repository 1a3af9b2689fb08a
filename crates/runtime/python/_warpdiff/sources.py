"""Finds the lines of CUDA C++ in the Python strings that they came from, so that findings name those."""

import ast
import difflib
import functools
import os
import sys
import tokenize
from typing import NamedTuple

from . import journal, places

# The file of the lines that a package wrote. Being absolute, it is not the user's.
GENERATED = "/generated/kernel.cu"
# nvcc would put a relative name under its own folder. `modules.rs` takes this away again.
FOR_NVCC = "/script/"
MAX_FILES = 50
MIN_LETTERS = 8
MIN_SHARE = 0.6


class Literal(NamedTuple):
    lines: list[str]
    first: int
    last: int


def _bare(line: str) -> str:
    """Templates indent what they insert, and end it with a semicolon."""
    return line.strip(" \t\r;")


def _text(node: ast.AST) -> str | None:
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or "\0" for part in node.values)
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        return node.value if isinstance(node.value, str) else node.value.decode(errors="replace")
    return None


@functools.cache
def _literals(path: str) -> list[Literal]:
    try:
        with tokenize.open(path) as file:
            pending: list[ast.AST] = [ast.parse(file.read())]
    except (OSError, SyntaxError, ValueError):
        return []
    found = []
    while pending:
        node = pending.pop()
        text = _text(node)
        if text is None:
            pending.extend(ast.iter_child_nodes(node))
        elif isinstance(node, ast.expr) and any(mark in text for mark in ";=("):
            lines, last = [_bare(line) for line in text.split("\n")], node.end_lineno or node.lineno
            # A backslash after the quotes takes the first line away.
            found.append(Literal(lines, node.lineno + max(0, min(1, last - node.lineno + 1 - len(lines))), last))
    return found


def _candidates() -> list[str]:
    on_stack = [frame.f_code.co_filename for _, frame in places.users_frames()]
    imported = [vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys)]
    own = [path for path in imported if isinstance(path, str) and path.endswith(".py") and places.users_name(path)]
    return list(dict.fromkeys(on_stack + own))[:MAX_FILES]


def _match(literal: Literal, source: list[str], present: set[str]) -> tuple[float, dict[int, int]]:
    """How well a literal matches, and for each line of the source that it gave, the line of its file."""
    letters = sum(map(len, literal.lines))
    if sum(len(line) for line in literal.lines if line in present) < max(MIN_LETTERS, MIN_SHARE * letters):
        return 0, {}
    blocks = difflib.SequenceMatcher(None, source, literal.lines, autojunk=False).get_matching_blocks()
    blocks = [it for it in blocks if any(len(line) > 1 for line in source[it.a : it.a + it.size])]
    matched = sum(len(line) for it in blocks for line in source[it.a : it.a + it.size])
    origins: dict[int, int] = {}
    for block, following in zip(blocks, blocks[1:] + blocks[-1:], strict=True):
        # Lines that were filled in lie between the blocks.
        for step in range(max(block.size, following.a - block.a)):
            origins[block.a + step] = literal.first + min(
                block.b + step, max(following.b - 1, block.b + block.size - 1)
            )
    if blocks:
        first, last = blocks[0], blocks[-1]
        edges = [(first.a - step, first.b - step) for step in range(1, min(first.a, first.b) + 1)]
        rest = min(len(source) - last.a, len(literal.lines) - last.b)
        edges += [(last.a + step, last.b + step) for step in range(last.size, rest)]
        origins.update((at, literal.first + own) for at, own in edges if literal.lines[own])
    share = matched / letters
    return (matched * share if share >= MIN_SHARE else 0), {at: min(line, literal.last) for at, line in origins.items()}


def with_lines(source: str, unknown: str | None = None, flags: list[str] | None = None, folder: str = "") -> str:
    """Adds `#line` directives. With none found, the text is left under its own name or is given `unknown`.

    A source whose flags are known can be the source of a captured launch.
    """
    lines = source.split("\n")
    bare = [_bare(line) for line in lines]
    present = set(bare)
    matches = [(*_match(it, bare, present), path) for path in _candidates() for it in _literals(path)]
    origins: dict[int, tuple[int, str]] = {}
    for score, found, path in sorted(matches, key=lambda match: -match[0]):
        name = (folder + (places.users_name(path) or path)).replace("\\", "\\\\").replace('"', '\\"')
        if score and not any(at in origins and len(bare[at]) > 1 for at in found):
            origins.update((at, (line, name)) for at, line in found.items())
    if origins and flags is not None and "WARPDIFF_CAPTURING" in os.environ:
        journal.write({"compiled": [source, [flag for flag in flags if not flag.startswith("-I")]]})
    if not origins and not unknown:
        return source
    marked, expected = [], None
    for at, line in enumerate(lines):
        number, name = origins.get(at, (at + 1, unknown or GENERATED))
        if (number, name) != expected and not (at and lines[at - 1].rstrip().endswith("\\")):
            marked.append(f'#line {number} "{name}"')
            expected = number, name
        marked.append(line)
        expected = expected and (expected[0] + 1, expected[1])
    return "\n".join(marked)
