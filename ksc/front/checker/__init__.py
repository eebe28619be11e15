"""The type checker, which translates bodies into the core IR. Start at `expressions.py`."""
