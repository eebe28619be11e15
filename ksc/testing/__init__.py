"""Property tests of derivatives, for pytest or any other caller."""

from ksc.testing.checks import check_gradient, find_nan
from ksc.testing.strategies import arguments, values

__all__ = ["arguments", "check_gradient", "find_nan", "values"]
