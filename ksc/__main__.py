"""`python -m ksc` is the `ksc` command."""

import sys

from ksc.cli import main

sys.exit(main())
