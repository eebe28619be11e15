"""Control flow that the data decides."""
