"""Checks many programs, and prints each fault with a small program that has it."""

import argparse
import os
import subprocess
import sys
import tempfile

from generator.campaign import Campaign


def sanitizers():
    """The environment of the processes that build and run C++. It needs g++."""
    where = ["g++", "-print-file-name=libasan.so"]
    return {
        "CXX": "g++",
        # A failing kernel jumps off a stack of its own, and ASan would leave that one poisoned.
        "KSC_CXXFLAGS": "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"
        " --param asan-stack=0",
        "LD_PRELOAD": f"{subprocess.check_output(where, text=True).strip()} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }


def main():
    parser = argparse.ArgumentParser("python -m generator", description=__doc__)
    parser.add_argument("--programs", type=int, default=1000, help="how many to check")
    parser.add_argument("--compiled", type=int, default=100, help="how many of them as C++ too")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--sanitize", action="store_true", help="with AddressSanitizer and UBSan")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false")
    options = parser.parse_args()
    campaign = Campaign(shrink=options.shrink)
    with tempfile.TemporaryDirectory(prefix="ksc-generator-") as cache:
        os.environ.update(KSC_VERIFY="1", KSC_CACHE_DIR=cache, OMP_WAIT_POLICY="passive")
        os.environ.update(sanitizers() if options.sanitize else {})
        campaign.run(range(options.first, options.first + options.programs), options.compiled)
    return 1 if campaign.faults else 0


if __name__ == "__main__":
    sys.exit(main())
