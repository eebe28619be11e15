"""show or clear the cache of compiled code"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ksc.backends import cache


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry")


def run(options: Namespace) -> int:
    if options.clear:
        cache.clear()
    sizes = [status.st_size for _, status in cache.entries()]
    used = f"{sum(sizes) / 2**20:.1f} MB of {cache.MAX_BYTES >> 20} MB"
    print(f"{cache.location()}: {len(sizes)} entries, {used}")
    return 0
