"""Where the prelude and the C++ runtime are: inside an installed package, or else beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = _PACKAGE if (_PACKAGE / "prelude").is_dir() else _PACKAGE.parent

PRELUDE = _ROOT / "prelude"
CPP_RUNTIME = _ROOT / "cpp_runtime"
PREBUILT = _ROOT / "prebuilt"  # see Note [Prebuilt entries] in `backends/cache.py`
