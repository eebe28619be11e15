"""The evaluation of Python's syntax over staged values."""
