"""The JAX twin of each `loss` in benchmarks/programs, named after its file."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import erf, logsumexp

from harness.jitted import jitted, recomputed


def gradient(loss, args):
    return jitted(jax.grad(loss), args)


def dense(layers, inputs, labels):
    *hidden, (last_weights, last_biases) = layers
    x = inputs
    for weights, biases in hidden:
        x = jnp.tanh(x @ weights + biases)
    logits = x @ last_weights + last_biases
    return (logsumexp(logits, axis=1) - logits[jnp.arange(len(labels)), labels]).sum()


def convolution(filters, images, targets):
    """A matrix product with shifted copies, which in float64 is much faster than `lax.conv`."""
    height, width = targets.shape[2:]
    taps = np.ndindex(filters.shape[2:])
    patches = jnp.stack([images[:, :, y : y + height, x : x + width] for y, x in taps], axis=2)
    responses = jnp.einsum("oct,nctyx->noyx", filters.reshape(*filters.shape[:2], -1), patches)
    return ((jax.nn.relu(responses) - targets) ** 2).sum()


def diffusion(start, target, time_steps):
    @recomputed
    def step(u, dt):
        here = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u + dt * jnp.pad(around - 4 * here + here * (1 - here), 1), None

    return ((lax.scan(step, start, time_steps)[0] - target) ** 2).sum()


def ratings(factors, users, items, known):
    user_factors, item_factors = factors
    return (((user_factors[users] * item_factors[items]).sum(axis=1) - known) ** 2).sum()


def gravity(positions, masses, softening):
    """A matrix of gaps for each axis, which XLA fuses better than one array with a short axis."""
    squared_distances = sum((x[:, None] - x) ** 2 for x in positions.T)
    return -jnp.tril(masses[:, None] * masses * lax.rsqrt(squared_distances + softening), -1).sum()


def recurrent(parameters, inputs, targets):
    """Only the recurrence is in the scan. The rest is two matrix products."""
    recurrence, reading, biases, readout = parameters

    def step(h, drive):
        h = jnp.tanh(recurrence @ h + drive)
        return h, h

    _, states = lax.scan(step, jnp.zeros_like(biases), inputs @ reading.T + biases)
    return ((states @ readout - targets) ** 2).sum()


def options(market, strikes, years, rate):
    def normal_cdf(x):
        return 0.5 * (1 + erf(x / 2**0.5))

    spots, volatilities = market
    spread = volatilities * jnp.sqrt(years)
    d1 = (jnp.log(spots / strikes) + rate * years) / spread + spread / 2
    discounted = strikes * jnp.exp(-rate * years)
    return (spots * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)).sum()


def paths(model, shocks, strike):
    """All the paths advance together."""
    drift, level, skew = model
    dt = 1 / shocks.shape[1]

    @recomputed
    def step(prices, shock):
        volatilities = level * jnp.exp(skew * (1 - prices))
        return prices * (1 + drift * dt + volatilities * dt**0.5 * shock), None

    prices, _ = lax.scan(step, jnp.ones(len(shocks)), shocks.T)
    return jax.nn.relu(prices - strike).mean()
