from ksc.python.transforms import batches, derivatives, ks, rules  # noqa: F401


def named(name: str) -> object:
    """The intrinsic that the API means by a name."""
    return next(vars(part)[name] for part in (derivatives, batches, rules) if name in vars(part))
