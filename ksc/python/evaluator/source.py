"""Finds the syntax tree of a function, and makes sure that it is the one that Python has run."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import os
import warnings
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType

from ksc.lang.errors import Source, Span
from ksc.lang.forks import cached_property
from ksc.python.code.faults import refuse
from ksc.python.evaluator.desugaring import desugared
from ksc.python.evaluator.scopes import Function, Scope
from ksc.python.hooks import Remembering

LIBRARY = str(Path(__file__).parents[1] / "library")
_STANDARD = str(Path(inspect.__file__).parent)


@dataclass(frozen=True)
class File:
    source: Source

    @cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(self.source.text)
        return desugared(tree, self.source.text)

    @cached_property
    def lines(self) -> list[str]:
        return self.source.text.split("\n")

    def functions_on(self, line: int) -> Iterator[Function]:
        """Those whose text holds this line, the outer before the inner."""
        pending: deque[ast.AST] = deque([self.tree])
        while pending:
            if isinstance(node := pending.popleft(), Function):
                yield node
            pending += (each for each in ast.iter_child_nodes(node) if _may_hold(each, line))

    @cached_property
    def codes(self) -> list[CodeType]:
        with warnings.catch_warnings(action="ignore"):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as in a notebook
            return list(_nested(compile(self.source.text, self.source.name, "exec", flags, True)))

    @cached_property
    def scopes(self) -> dict[Function, Scope]:
        return {}

    @property
    def is_library(self) -> bool:
        """The library's code has no places of its own: its faults are told at the user's call."""
        return self.source.name.startswith(LIBRARY)

    def node(self, code: CodeType) -> Function | None:
        line = code.co_firstlineno
        nodes = [x for x in self.functions_on(line) if _first_line(x) == line and _holds(x, code)]
        return nodes[-1] if nodes else None

    def code(self, node: Function) -> CodeType:
        return next(code for code in self.codes if self.node(code) is node)

    @property
    def is_foreign(self) -> bool:
        """Nor is Python's own library, or Numba, a place that the user could do anything about."""
        name = self.source.name
        return (
            name.startswith(_STANDARD) and "-packages" not in name
        ) or f"{os.sep}numba{os.sep}" in name

    def scope(self, node: Function) -> Scope:
        if node not in self.scopes:
            self.scopes[node] = Scope(node)
        return self.scopes[node]

    def origin(self, node: Function) -> tuple[str, Span] | None:
        return None if self.is_library else (getattr(node, "name", "lambda"), self.span(node))

    def span(self, node: ast.expr | ast.stmt) -> Span:
        line = self.lines[node.lineno - 1]
        start, end = (
            node.col_offset,
            node.end_col_offset if node.end_lineno == node.lineno else None,
        )
        if not line.isascii():  # the tree counts bytes
            start, end = (len(line.encode()[:k].decode()) for k in (start, end))
        return Span(self.source, node.lineno, start + 1, (end or len(line)) - start)


def _first_line(node: ast.stmt | ast.expr) -> int:
    """That of its first decorator, if it has any."""
    first: ast.stmt | ast.expr = [*getattr(node, "decorator_list", ()), node][0]
    return first.lineno


def _may_hold(node: ast.AST, line: int) -> bool:
    if not isinstance(node, ast.stmt) or isinstance(node, ast.If):  # `match` leaves those unplaced
        return True
    return _first_line(node) <= line <= (node.end_lineno or line)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@lru_cache(maxsize=256)
def _file(name: str, text: str) -> File:
    return File(Source(name.encode(errors="replace").decode(), text, is_python=True))


_found: dict[int, tuple[CodeType, File, Function]] = {}
_received: deque[File] = deque(maxlen=64)  # in pickles


def find(function: FunctionType) -> tuple[File, Function]:
    code = function.__code__
    if id(code) not in _found:
        _found[id(code)] = code, *(_among_received(code) or _search(function))
    return _found[id(code)][1:]


def code_at(name: str, text: str, line: int, column: int) -> CodeType:
    """That of the function that starts there. `find` will know it, though no file has this text."""
    file = _file(name, text)
    nodes = file.functions_on(line)
    node = next(node for node in nodes if (node.lineno, node.col_offset) == (line, column))
    code = file.code(node)
    _found[id(code)] = code, file, node
    if file not in _received:
        _received.append(file)
    return code


def _among_received(code: CodeType) -> tuple[File, Function] | None:
    """cloudpickle sends the methods of a script's classes as bytecode, with no file's name."""
    for file in tuple(_received) if code.co_filename == "<dynamic-code>" else ():
        for twin in file.codes:
            if _fingerprint(twin) == _fingerprint(code) and (node := file.node(twin)):
                return file, node
    return None


def _search(function: FunctionType) -> tuple[File, Function]:
    code, name = function.__code__, function.__qualname__
    if not (text := _text(function)):
        cause = f"`{name}` has no source to read: it comes from {code.co_filename}"
        refuse(
            cause, "Define it in a file or a notebook's cell, not by `exec` or at the bare prompt."
        )
    file = _file(code.co_filename, text)
    try:
        current = _same_in(file, code) if _is_comparable(function, file) else code
        node = current and file.node(current)
    except SyntaxError:
        node = None
    if code.co_flags & _NOT_PLAIN:
        refuse(f"`{name}` is a coroutine, which ksc cannot compile", "Use a plain function.")
    if not node:
        cause = f"{code.co_filename} has changed since `{name}` was defined"
        refuse(cause, "Reload the module, or start Python again.")
    return file, node


def _text(function: FunctionType) -> str:
    path, loader = function.__code__.co_filename, function.__globals__.get("__loader__")
    if isinstance(loader, Remembering) and loader.path == path:
        return loader.text
    linecache.checkcache(path)
    return "".join(linecache.getlines(path, function.__globals__))


_INCIDENTAL = "NOP", "PUSH_NULL", "EXTENDED_ARG"
_NOT_PLAIN = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def _holds(node: Function, code: CodeType) -> bool:
    """Several lambdas may share a line. The innermost that holds the code's places is meant."""
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [(a or 0, c or 0, b or 0, d or 0) for a, b, c, d in code.co_positions() if c or d]
    inside = [start <= place[:2] and place[2:] <= end for place in places]
    return code.co_name == "<lambda>" and any(inside) and all(inside[:-1])


def _is_comparable(function: FunctionType, file: File) -> bool:
    """Only a file can change. An import hook, such as pytest's, compiles other than its text."""
    code, loader = function.__code__, function.__globals__.get("__loader__")
    compiles = getattr(type(loader), "source_to_code", SourceFileLoader.source_to_code)
    is_hooked = compiles is not SourceFileLoader.source_to_code
    has_asserts = any("@pytest_ar" in each.co_names for each in _nested(code))
    return not (file.is_library or is_hooked or has_asserts) and Path(code.co_filename).is_file()


def _same_in(file: File, code: CodeType) -> CodeType | None:
    """The file's function that does the same, though it may have moved."""
    named = [each for each in file.codes if each.co_name == code.co_name]
    named.sort(key=lambda each: abs(each.co_firstlineno - code.co_firstlineno))
    if code in named:
        return code
    return next((each for each in named if _fingerprint(each) == _fingerprint(code)), None)


def _fingerprint(code: CodeType) -> list[object]:
    """Its instructions, less what depends on its lines or on how the rest of the file imports."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in _INCIDENTAL]
    offsets = [each.offset for each in kept]

    def operand(each: dis.Instruction) -> object:
        if isinstance(value := each.argval, CodeType):
            return _fingerprint(value)
        if each.opcode in dis.hasjrel:
            return bisect_left(offsets, value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    steps = [(each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(each)) for each in kept]
    return [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, *steps]
