"""Random well-typed programs, and the properties that the compiler must have on every one."""
