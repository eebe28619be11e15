"""`ksc build --emit cpp`, `lib` and `module`: a program for use without ksc."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, takewhile
from pathlib import Path

from ksc.backends.cpp.foreign import UserCode, include
from ksc.backends.cpp.translation import Include
from ksc.backends.export import binaries, c_api, versions
from ksc.backends.export.amalgamation import Amalgamation
from ksc.backends.export.header import Export, Interface, identifier, obstacle
from ksc.backends.toolchain import platform
from ksc.backends.toolchain.compiler import Toolchain
from ksc.calling.bundle import bundle
from ksc.cli import common
from ksc.driver.compiler import Compiler
from ksc.driver.listing import chosen
from ksc.driver.progress import progress
from ksc.lang.errors import CompileError
from ksc.lang.ir import Function, Origin, Param
from ksc.lang.types import FLOAT, flattened, has_derivative, leaves, tangent
from ksc.transforms.recipes import Grad, Recipe, Wrt

_PORTABLE_VECTOR_BYTES = 16


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("cpp, lib and module")
    group.add_argument("--grad", action="store_true", help="also export values with gradients")
    group.add_argument("--wrt", metavar="x,y", help="like --grad, but only in these parameters")
    group.add_argument("--cpu", help="such as x86-64-v3 or native; by default, all")


def cpp(options: Namespace) -> None:
    path = options.output
    interface, source = _export(options, _stem(path or Path(options.file)), Amalgamation())
    text = source.text
    if path is None or (path.exists() and not path.is_file()):  # the source includes the header
        common.write_text(text, path)
    elif path.suffix == ".h":
        options.usage_error("-o names the C++ file; the header is written beside it")
    else:
        header = interface.header().encode()
        _write(options, {path: text.encode(), path.with_name(f"{_stem(path)}.h"): header})


def lib(options: Namespace) -> None:
    path = options.output or Path(f"lib{_stem(Path(options.file))}{platform.LIBRARY_SUFFIX}")
    stem = _stem(path).removeprefix("lib") or _stem(path)
    interface, source = _export(options, stem)
    with progress("Building"):
        code = binaries.library(_toolchain(options), source, path.name)
    _write(options, {path: code, path.with_name(f"{stem}.h"): interface.header().encode()})


def module(options: Namespace) -> None:
    path = options.output or Path(identifier(_stem(Path(options.file))))
    name = _stem(path)
    if not (name.isascii() and name.isidentifier()):
        options.usage_error(f"Python could not import a module named {name!r}")
    interface, source = _export(options, name)
    if (hidden := path.with_name(f"{name}.py")).exists():
        print(f"note: `import {name}` now finds this module, and not {hidden}", file=sys.stderr)
    with progress("Building"):
        code = binaries.module(_toolchain(options), source, interface, name, bundle(interface))
    _write(options, {path if path.suffix == ".so" else path.with_name(f"{name}.abi3.so"): code})


def _stem(path: Path) -> str:
    return path.name.partition(".")[0]


def _toolchain(options: Namespace) -> Toolchain:
    return Toolchain.find(target=_target(options))


def _target(options: Namespace) -> list[str]:
    return [f"-march={options.cpu}"] if options.cpu else []


def _write(options: Namespace, files: dict[Path, bytes]) -> None:
    inputs = {Path(name).resolve() for name in (*options.files, *options.cpp)}
    for path in files:
        if path.resolve() in inputs:
            options.usage_error(f"{path} is an input, and would be overwritten: choose another -o")
    with ExitStack() as drafts:
        for path, contents in files.items():
            drafts.enter_context(common.replacing(path)).write_bytes(contents)


def _export(
    options: Namespace, stem: str, include: Include = include
) -> tuple[Interface, binaries.Source]:
    if identifier(stem) == "ks":
        options.usage_error("names that start with ks_ are the runtime's: choose another with -o")
    if options.threads is None:  # this machine's cores say nothing about the target's
        options.threads = 1
    program = common.program(options)
    options.files += [source.name for source in program.sources]  # imports are inputs too
    user = common.user_code(program)
    width = _toolchain(options).vector_bytes() if options.cpu else _PORTABLE_VECTOR_BYTES

    def compiled(vector_bytes: int) -> list[Export]:
        return program.compile(lambda c: list(_exports(c, options, user)), vector_bytes)

    with progress("Compiling"):
        exports = compiled(width)
        units = [export.unit for export in exports]
        widths = versions.FEATURES if platform.IS_X86 and not options.cpu else ()
        wider = [[export.unit for export in compiled(each)] for each in widths]
    wider = [version for version in wider if versions.can_gain(units, version)]
    interface = Interface(identifier(stem), options.dtype, exports)
    text = c_api.source(interface, wider, options.threads, _target(options), user, include)
    return interface, binaries.Source(text, [*units, *chain(*wider)], user)


def _exports(compiler: Compiler, options: Namespace, user: UserCode) -> Iterator[Export]:
    """A function that cannot be exported is an error if it was named, and else is left out."""
    functions = []
    for function in chosen(compiler, options.functions):
        cause = obstacle(function.params, function.result)
        if cause and options.functions:
            raise CompileError(f"{function.name} cannot be exported: {cause}", function.span)
        if not cause and (function.body or options.functions):
            functions.append(function)
    if not functions:
        raise CompileError(f"{options.file} has no function that can be exported")
    wanted: list[tuple[Function, list[int]]] = []
    for function in functions:
        wanted.append((function, []))
        if (options.grad or options.wrt) and (wrt := _wrt(function, options.wrt)):
            wanted.append((function, wrt))
    if (options.grad or options.wrt) and len(wanted) == len(functions):
        takes = f"the parameters {options.wrt}" if options.wrt else "a parameter that holds one"
        raise CompileError(f"there is no gradient: no function returns a Float and has {takes}")
    for function, wrt in wanted:
        export = _compiled(compiler, function, tuple(wrt))
        user.require(export.unit.foreign, compiler.table)
        yield export


def _wrt(function: Function, asked: str | None) -> list[int]:
    """The positions of the gradient's parameters; none, if the function has no such gradient."""
    names = [param.name for param in function.params]
    if function.result is not FLOAT or function.name.derivations:
        return []
    if asked:
        listed = dict.fromkeys(name.strip() for name in asked.split(","))
        return [names.index(name) for name in listed] if set(listed) <= set(names) else []
    return [k for k, p in enumerate(function.params) if any(map(has_derivative, leaves(p.type)))]


def _compiled(compiler: Compiler, function: Function, wrt: tuple[int, ...]) -> Export:
    """The function, or with `wrt` its value and gradient."""
    name, params = function.name, function.params
    words = [*(derivation.value for derivation in name.derivations), name.base.name]
    plain = "".join(f"[{word} " for word in words[:-1]) + words[-1] + "]" * len(name.derivations)
    listed = ", ".join(f"{param.name}: {param.type}" for param in params)
    comment = [*_comment_above(function), f"{plain}({listed}) -> {function.result}"]
    recipe, results = Recipe(str(name)), [Param("result", function.result)]
    if wrt:
        recipe = Recipe(str(name), (Grad(Wrt(wrt, as_tuple=True), with_value=True),))
        results += [Param(f"d_{params[k].name}", tangent(params[k].type)) for k in wrt]
        words.append("grad")
        variables = ", ".join(params[k].name for k in wrt)
        comment = [f"The value of {plain}, and its gradient with respect to {variables}."]
    staged = compiler.stage(recipe, tuple(map(flattened, function.arg_leaves)))
    unit = compiler.cpp(staged)
    return Export(
        "_".join(words),
        tuple(comment),
        params,
        tuple(results),
        compiler.result_leaves(staged),
        unit,
    )


def _comment_above(function: Function) -> list[str]:
    span = function.span
    if span is None or function.origin is not Origin.USER:
        return []
    if span.source.is_python:
        return []
    above = reversed(span.source.text.split("\n")[: span.line - 1])
    lines = list(takewhile(lambda line: line.startswith(";"), above))
    return [line.lstrip(";").removeprefix(" ") for line in reversed(lines)]
