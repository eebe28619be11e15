"""Edefs that a user implements in C++, under Knossos's names and calling convention."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ksc.backends import cache
from ksc.backends.missing_code import name_the_pass
from ksc.backends.toolchain.compiler import Rejected, Toolchain
from ksc.lang.errors import CompileError, Source, Span
from ksc.lang.ir import Function
from ksc.lang.names import DerivedFun
from ksc.lang.resources import CPP_RUNTIME
from ksc.lang.symbols import Symbols
from ksc.lang.types import (
    BOG,
    STRING,
    UNIT,
    Lam,
    LinearMap,
    Scalar,
    Tensor,
    Tuple,
    Type,
    depth,
    leaves,
    scalar_of,
)

_ESCAPES = dict(zip("@,[]<>*:", "a_69dbx8", strict=True))
_LINKED = re.compile(r'^\s*#pragma\s+comment\s*\(\s*lib\s*,\s*"([^"\n]+)"\s*\)', re.MULTILINE)
_NO_LIBRARY = r"""(?:cannot find -l|unable to find [a-z ]*library (?:-l|["']))([^\s:"']+)"""
_RESERVED = (  # which takes too long to compile at every import
    "alignas|alignof|(bit)?(and|or)|(and|not|or|xor)_eq|asm|auto|bool|break|case|catch|char(16|32)_t"
    "|char|class|compl|const(expr)?|(const|dynamic|reinterpret|static)_cast|continue|decltype|default"
    "|delete|do|double|else|enum|explicit|export|extern|float|for|friend|goto|inline|int|long"
    "|mutable|namespace|new|noexcept|not|nullptr|operator|private|protected|public|register|return"
    "|short|(un)?signed|sizeof|static(_assert)?|struct|switch|template|this|thread_local|throw|try"
    "|type(def|id|name)|union|using|virtual|void|volatile|wchar_t|while|xor"
    "|errno|std(in|out|err)?|ks|allocator|tensor|vec|Bool|Tuple|EOF|NAN|NULL|INFINITY|_[_A-Z]\\w*"
)


def cpp_name(name: DerivedFun) -> str:
    """`[rev [mul (Tuple Float (Vec Float))]]` is `rev$mul$afT1f`.

    A character that Knossos leaves unescaped, and so cannot compile, becomes `$uXX$`, and a word
    that C++ reserves gains a `$`.
    """
    argument = name.base.arg_type
    assert argument is not None
    codes = "".join(map(_type_code, members(argument)))
    text = f"{name.base.name}@{codes}" if codes else name.base.name
    text = re.sub(r"(?a)[^\w$]", lambda c: "$" + _ESCAPES.get(c[0], f"u{ord(c[0]):x}$"), text)
    text = "".join(f"{derivation.value}$" for derivation in name.derivations) + text
    return f"{text}$" if re.fullmatch(_RESERVED, text) else text


def members(argument: Type) -> tuple[Type, ...]:
    """A C++ function's parameters are the argument, with one level of tuple unpacked."""
    return argument.members if isinstance(argument, Tuple) else (argument,)


def is_plain_data(t: Type) -> bool:
    match t:
        case Tuple(parts):
            return all(map(is_plain_data, parts))
        case Tensor(_, element):
            return is_plain_data(element)
    return isinstance(t, Scalar)


def adapter(function: Function, c_name: str) -> str:
    """Defines `c_name(ctx, site, results&..., arguments...)` over the leaves."""
    results = [(t, f"r{i}") for i, t in enumerate(function.result_leaves)]
    arguments = [(t, f"a{i}") for i, t in enumerate(function.arg_leaves)]
    params = [f"{leaf_type(t)}& {name}" for t, name in results if t != UNIT]
    params += [f"{leaf_type(t)} {name}" for t, name in arguments if t != UNIT]
    names = iter([name for _, name in arguments])
    operands = ["alloc", *(from_leaves(t, names) for t in members(function.arg_type))]
    name = cpp_name(function.name)
    call = f"ks_foreign::{name}({', '.join(operands)})"
    stores = zip(results, to_leaves(function.result, "result"), strict=True)
    lines = [
        f"static void {c_name}({', '.join(['ks::Context& ctx', 'ks::Site site', *params])}) {{",
        f'    ks::bridge::guard(site, "{name}", [&] {{',
        "        ks_foreign::allocator temporaries, *alloc = &temporaries;",
        f"        {foreign_type(function.result)} result = {call};",
        *(f"        {out} = {leaf};" for (t, out), leaf in stores if t != UNIT),
        "    });",
        "}\n",
    ]
    return "\n".join(lines)


def leaf_type(leaf: Type) -> str:
    if isinstance(leaf, Tensor):
        return f"ks::Array<{depth(leaf)}, {leaf_type(scalar_of(leaf))}>"
    return "ks::Unit" if leaf == UNIT else "ks::Bog" if leaf is BOG else f"ks::{leaf}"


def foreign_type(t: Type) -> str:
    match t:
        case Tuple(parts):
            return f"ks_foreign::Tuple<{', '.join(map(foreign_type, parts))}>"
        case Tensor(rank, element):
            return f"ks_foreign::tensor<{rank}, {foreign_type(element)}>"
        case Scalar():
            return "ks::Bog" if t is BOG else f"ks_foreign::{t}"
    raise CompileError(f"a value of type {t} cannot be passed to or from C++")


def from_leaves(t: Type, names: Iterator[str]) -> str:
    """The value whose leaves come next. `ctx` and `alloc` must be in scope."""
    match t:
        case Tensor(rank, element):
            own = [next(names) for _ in leaves(t)]
            inner = [f"{name}_" for name in own]
            params = ", ".join(f"auto {name}" for name in inner)
            make = f"[&]({params}) {{ return {from_leaves(element, iter(inner))}; }}"
            convert = f"ks::bridge::to_tensor<{rank}, {foreign_type(element)}>"
            return f"{convert}(ctx, alloc, {make}, {', '.join(own)})"
        case Tuple(parts) if parts:
            return f"ks_foreign::make_Tuple({', '.join([from_leaves(p, names) for p in parts])})"
    spelled, name = foreign_type(t), next(names)
    if t is STRING:
        return f"{spelled}({name}.data, {name}.size)"
    return f"{spelled}()" if t == UNIT else name


def to_leaves(t: Type, value: str) -> list[str]:
    """The leaves of a value. `ctx` must be in scope."""
    match t:
        case Tensor(_, element):
            return [
                f"ks::bridge::to_array<{depth(leaf)}, {leaf_type(scalar_of(leaf))}>"
                f"(ctx, {value}, [&](const auto& e) {{ return {picked}; }})"
                for leaf, picked in zip(leaves(t), to_leaves(element, "e"), strict=True)
            ]
        case Tuple(parts):
            each = [to_leaves(part, f"std::get<{i}>({value})") for i, part in enumerate(parts)]
            return [leaf for found in each for leaf in found] or ["ks::Unit{}"]
    return [f"ks::bridge::to_string(ctx, {value})" if t is STRING else value]


@dataclass(frozen=True, slots=True)
class UserCode:
    """A program's C++ files, as one toolchain sees them."""

    paths: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()
    key: str = ""  # stands for the files, and for all that they include
    words: frozenset[str] = frozenset()
    libraries: tuple[str | Path, ...] = ()  # that they name

    @staticmethod
    def of(files: Sequence[Source], toolchain: Toolchain) -> UserCode:
        if not files:
            return UserCode()
        paths = tuple(map(_includable, files))
        flags: tuple[str, ...] = (f"-I{CPP_RUNTIME / 'foreign'}",)
        with cache.workspace() as folder:
            (folder / "user.cpp").write_text("".join(map(include, paths)), encoding="utf-8")
            try:
                text = toolchain.run([*toolchain.flags, *flags, "-E", "-P", "user.cpp"], folder)
            except Rejected as error:
                raise blame(error) from None
        words = frozenset(re.findall(r"[\w$]+", text))
        libraries = tuple(_library(name, files) for name in _LINKED.findall(text))
        if any(isinstance(library, Path) for library in libraries):  # LLD reads the pragma too
            flags += tuple(f"-L{Path(file.name).parent.absolute()}" for file in files)
        return UserCode(paths, flags, cache.digest(paths, text, libraries), words, libraries)

    def implements(self, edef: Function) -> bool:
        return cpp_name(edef.name) in self.words

    def require(self, calls: Mapping[Function, Span | None], symbols: Symbols) -> None:
        for edef, call in calls.items():
            if not self.implements(edef):
                name_the_pass("cpp", edef, symbols, edef.span)
                raise CompileError(
                    f"the edef {edef.name} has no implementation\n"
                    + (f"It is declared at {edef.span}. " if edef.span else "")
                    + f"Define `{declaration(edef)}` in namespace ks, in a C++ file given with cpp="
                    " or --cpp.",
                    call or edef.span,
                )


def declaration(function: Function) -> str:
    params = ", ".join(["allocator*", *map(foreign_type, members(function.arg_type))])
    text = f"{foreign_type(function.result)} {cpp_name(function.name)}({params})"
    return text.replace("ks_foreign::", "")


def blame(error: Rejected, edefs: Iterable[Function] = ()) -> CompileError:
    """The compiler's complaints about the user's own files, or else what was expected of them."""
    ours = re.compile(rf"(kernel|user|program)\.cpp|{re.escape(str(CPP_RUNTIME))}|/usr/")
    lines = [line for line in error.log.splitlines() if "error" in line and not ours.match(line)]
    complaints = [line for line in lines if re.match(r".+:\d+:\d+: ", line)]
    if complaints:
        return CompileError("\n".join(complaints[:10]).replace("ks_foreign", "ks"))
    if missing := re.search(_NO_LIBRARY, error.log):
        return CompileError(
            f"the C++ names the library {missing[1]!r}, which the linker cannot find"
        )
    wanted = "".join(f"\n  {declaration(edef)}" for edef in edefs)
    return CompileError(
        f"the C++ must define each edef in namespace ks, with its type{wanted}\n{error}"
    )


def include(path: str | Path) -> str:
    return f'#include "{path}"\n'


def _library(name: str, files: Sequence[Source]) -> str | Path:
    """A name for the linker to find; or if it has a slash, a path from one of the files."""
    if "/" not in name:
        return name
    places = [Path(file.name).parent / name for file in files]
    if not (found := next(filter(Path.is_file, places), None)):
        raise CompileError(f"the C++ names the library {name!r}, but there is no {places[0]}")
    return found.absolute()


def _includable(file: Source) -> Path:
    """The file itself, so that its own includes resolve. On another machine, a copy."""
    path = Path(file.name)
    if file.name.isprintable() and '"' not in file.name and path.is_file():
        return path
    return cache.write_plain(f"{cache.digest(file.text)}.h", file.text.encode())


def _type_code(t: Type) -> str:
    match t:
        case Tuple(parts):
            return f"<{''.join(map(_type_code, parts))}>"
        case Tensor(rank, element):
            return f"T{rank}{_type_code(element)}"
        case Lam(argument, result):
            return f"l<{_type_code(argument)}{_type_code(result)}>"
        case LinearMap(argument, result):
            return f"lm<{_type_code(argument)}{_type_code(result)}>"
    return "g" if t is BOG else t.value[0].lower()
