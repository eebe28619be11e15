"""The interpreter's primitives for `prelude/numerics`, whose files say what each one gives."""
