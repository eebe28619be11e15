"""Arguments and results as JSON."""

from __future__ import annotations

import json
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ksc.lang.errors import ArgumentError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "args", metavar="ARG", nargs="*", default=[], help="JSON, @FILE.json or @FILE.npy"
    )


def parse(words: Sequence[str]) -> list[object]:
    return [_parse(word, number) for number, word in enumerate(words, 1)]


def show(value: object) -> None:
    print(json.dumps(value, default=_plain, ensure_ascii=False))


def _parse(word: str, number: int) -> object:
    place = word[1:] if word.startswith("@") else f"argument {number}"
    try:
        if not word.startswith("@"):
            return json.loads(word)
        with Path(place).open("rb") as file:
            if place.lower().endswith(".npy"):
                return np.lib.format.read_array(file, allow_pickle=False)
            return json.loads(file.read())
    except json.JSONDecodeError as error:
        raise ArgumentError(
            f"{place}:{error.lineno}:{error.colno}: not JSON: {error.msg}"
        ) from None
    except UnicodeDecodeError:
        raise ArgumentError(f"{place} is not UTF-8 text: save it with that encoding") from None
    except RecursionError:
        raise ArgumentError(f"{place} is nested too deeply") from None
    except OSError as error:
        raise ArgumentError(f"cannot read {place}: {error.strerror}") from None
    except (ValueError, EOFError, MemoryError) as error:
        raise ArgumentError(f"cannot read {place}: {error}") from None


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else repr(value)
