"""ksc as a GradBench tool: it answers each line of JSON on standard input with one line.

The programs are those of examples/gradbench. A timing covers one call of compiled code; reading
the input, compiling and writing the output are outside it.
"""

import argparse
import json
import sys
from functools import cache

import ksc
from harness import gradbench_ksc
from harness.formats import to_json
from harness.timing import repeat

load = cache(gradbench_ksc.load)


def evaluate(module, message) -> dict:
    given = message["input"]
    task = gradbench_ksc.task(module, message["module"], message["function"], given)
    task.run()  # A function compiles when it is first called.
    limits = given if isinstance(given, dict) else {}
    result, times = repeat(task.run, limits.get("min_runs", 1), limits.get("min_seconds", 0))
    timings = [{"name": "evaluate", "nanoseconds": time} for time in times]
    return {"success": True, "output": task.output(result), "timings": timings}


def answer(message, threads: int | None) -> dict:
    try:
        match message["kind"]:
            case "start":
                return {"tool": "ksc"}
            case "define":
                load(message["module"], threads=threads)
                return {"success": True}
            case "evaluate":
                return evaluate(load(message["module"], threads=threads), message)
    except KeyError as error:
        return {"success": False, "error": f"the field {error} is missing"}
    except (ksc.KscError, ValueError, TypeError) as error:
        return {"success": False, "error": str(error)}
    return {}  # The protocol asks only that other kinds be acknowledged.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--multithreaded", action="store_true", help="use every core, not one")
    threads = None if parser.parse_args().multithreaded else 1
    for number, line in enumerate(sys.stdin, start=1):
        try:
            message = json.loads(line)
            reply = {"id": message["id"]}
        except (ValueError, KeyError, TypeError):
            sys.exit(f"line {number} is not a JSON object with an id")
        print(to_json(reply | answer(message, threads)), flush=True)


if __name__ == "__main__":
    main()
