"""JAX as a contestant: float64, jitted, its inputs on the device and its results waited for."""

import jax
import numpy as np

from harness.timing import Task


def start() -> None:
    jax.config.update("jax_enable_x64", True)
    # On one core, handing each call to another thread would only cost JAX time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.devices()  # Starting the back end is no part of a first call.


def recomputed(step):
    """A scan's body whose values the reverse pass computes again. Used where that is faster."""
    return jax.checkpoint(step, prevent_cse=False)


def jitted(function, args, output=lambda result: result) -> Task:
    compiled = jax.jit(function)
    on_device = jax.block_until_ready(jax.device_put(args))
    return Task(
        lambda: jax.block_until_ready(compiled(*on_device)),
        lambda result: output(jax.tree.map(np.asarray, result)),
    )
