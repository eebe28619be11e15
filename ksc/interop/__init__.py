"""ksc inside other libraries. Each module needs its own extra; this package imports none."""
