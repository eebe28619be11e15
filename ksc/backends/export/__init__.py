"""Programs for use without ksc: a C header, the C++ behind it, a library and a Python module."""
