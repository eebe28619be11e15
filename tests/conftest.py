"""Every test runs with the IR verified after each pass, and the package's annotations checked."""

import os
import shutil
import sys
import tempfile
from collections import Counter

import typeguard
from typeguard import _functions as checks

CHECKS_OF_A_KIND = 5
counts = Counter()


def is_due(*classes):
    """Checking every call would make the compiler thirty times slower.

    So each place is checked only the first few times that it meets values of some classes.
    """
    place = sys._getframe(2)
    kind = id(place.f_code), place.f_lasti, classes
    counts[kind] += 1
    return counts[kind] <= CHECKS_OF_A_KIND


def check_arguments(name, arguments, memo, check=checks.check_argument_types_internal):
    classes = [type(value) for value, _ in arguments.values()]
    return check(name, arguments, memo) if is_due(*classes) else True


def check_result(name, value, *rest, check=checks.check_return_type_internal):
    return check(name, value, *rest) if is_due(type(value)) else value


def check_assignment(value, *rest, check=checks.check_variable_assignment):
    return check(value, *rest) if is_due(type(value)) else value


checks.check_argument_types_internal = check_arguments
checks.check_return_type_internal = check_result
checks.check_variable_assignment = check_assignment
typeguard.install_import_hook("ksc")
os.environ["KSC_VERIFY"] = "1"


def pytest_configure(config):
    """One fresh cache for the run, which its workers and subprocesses inherit."""
    if not hasattr(config, "workerinput"):
        folder = os.environ["KSC_CACHE_DIR"] = tempfile.mkdtemp(prefix="ksc-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
