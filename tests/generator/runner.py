"""Makes calls of a compiled unit, in a process that faulty C++ or a sanitizer may kill.

It reads the calls from standard input, and writes each outcome as soon as it has it.
"""

import pickle
import sys

from ksc.backends.toolchain import loading
from ksc.calling.kernel import Kernel, Resources
from ksc.lang.errors import ExecutionError
from ksc.lang.types import INTEGER


def main():
    name, dtype, calls = pickle.load(sys.stdin.buffer)
    module = loading.load(name)
    for number, params, results, threads, args in calls:
        resources = Resources(threads, work_budget=10**9, memory_budget=1 << 30)
        kernel = Kernel(module, (INTEGER, *params), results, dtype, resources)
        try:
            found = tuple(kernel.run((number, *args)).leaves)
        except ExecutionError as error:
            found = error
        pickle.dump(found, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
