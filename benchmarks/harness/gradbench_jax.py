"""The derivatives of GradBench's evals in JAX, each in the fastest natural form that was found.

Every function here takes an eval's input, and gives the task of computing its derivative.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import logsumexp, multigammaln

from harness import formats
from harness.formats import floats
from harness.jitted import jitted, recomputed


def gmm(given):
    """All the components at once, in one batched matrix product."""
    n, d, k, m, gamma = (given[name] for name in ("n", "d", "k", "m", "gamma"))
    columns, rows = np.triu_indices(d, 1)
    nu = d + m + 1

    def log_posterior(alpha, mu, q, below, x):
        factors = (jnp.exp(q)[:, :, None] * jnp.eye(d)).at[:, rows, columns].set(below)
        whitened = jnp.einsum("krc,knc->knr", factors, x - mu[:, None])
        terms = (alpha + q.sum(axis=1))[:, None] - 0.5 * (whitened**2).sum(axis=2)
        normaliser = logsumexp(alpha) + d / 2 * np.log(2 * np.pi)
        prior = m * q.sum() - gamma**2 / 2 * (factors**2).sum()
        constant = k * (nu * d * np.log(gamma / np.sqrt(2)) - multigammaln(nu / 2, d))
        return logsumexp(terms, axis=0).sum() - n * normaliser + prior + constant

    gradient = jax.grad(log_posterior, argnums=(0, 1, 2, 3))
    return jitted(gradient, floats(given, *formats.GMM_PARAMETERS, "x"), formats.gmm_gradient)


def rotate(r, v, tiny, near_zero):
    """Rodrigues' formula, or `near_zero` if the angle is at most `tiny`."""
    small = r @ r <= tiny**2
    angle = jnp.sqrt(jnp.where(small, 1.0, r @ r))
    axis = r / angle
    along = (v * axis).sum(axis=-1, keepdims=True) * axis
    turned = (v - along) * jnp.cos(angle) + jnp.cross(axis, v) * jnp.sin(angle) + along
    return jnp.where(small, near_zero, turned)


def ba(given):
    """A dense block for each observation. Indices have 32 bits, as the C++ tools' do."""

    def error(camera, point, weight, feature):
        r, v = camera[:3], point - camera[3:6]
        position = rotate(r, v, 0.0, v + jnp.cross(r, v))
        u = position[:2] / position[2]
        rho = (u * u).sum()
        distortion = 1 + rho * (camera[9] + camera[10] * rho)
        return weight * (camera[6] * distortion * u + camera[7:9] - feature)

    def jacobian(cameras, points, pairs, weights, features):
        n, m, p = len(cameras), len(points), len(pairs)
        blocks = jax.vmap(jax.jacrev(error, argnums=(0, 1, 2)))(
            cameras[pairs[:, 0]], points[pairs[:, 1]], weights, features
        )
        values = jnp.concatenate([blocks[0], blocks[1], blocks[2][:, :, None]], axis=2)
        count = partial(jnp.arange, dtype=jnp.int32)
        weight_columns = 11 * n + 3 * m + count(p)
        camera_columns = 11 * pairs[:, :1] + count(11)
        point_columns = 11 * n + 3 * pairs[:, 1:] + count(3)
        row = jnp.concatenate([camera_columns, point_columns, weight_columns[:, None]], axis=1)
        slopes = jax.vmap(jax.grad(lambda w: 1 - w * w))(weights)
        return (
            (values, jnp.stack([row, row], axis=1), 15 * (count(2 * p) + 1)),
            (slopes, weight_columns, 30 * p + count(p) + 1),
        )

    cameras, points, pairs, weights, features = formats.ba_problem(given)
    problem = cameras, points, pairs.astype(np.int32), weights, features
    return jitted(jacobian, problem, formats.ba_jacobian)


def ht(given):
    """Forward mode, with the skinning and the whole hand's rotation as one matrix product."""
    (theta, skeleton, mesh, *measured), surface = formats.ht_problem(given)
    parents, *transforms = skeleton
    *skin, mirrored = mesh
    first_bones, first_angles = np.arange(2, 22, 4), np.arange(6, 26, 4)

    def plane_rotations(i, j, angles):
        cosine, sine = jnp.cos(angles), jnp.sin(angles)
        identities = jnp.tile(jnp.eye(4), (len(angles), 1, 1))
        entries = jnp.stack([cosine, -sine, sine, cosine], axis=1)
        return identities.at[:, [i, i, j, j], [i, j, i, j]].set(entries)

    def posed_vertices(theta, resting, inverse_resting, positions, weights):
        rigid = jnp.zeros(len(parents))
        flexing = first_bones[:, None] + [0, 1, 2]
        flexions = rigid.at[flexing].set(theta[first_angles[:, None] + [0, 2, 3]])
        abductions = rigid.at[first_bones].set(theta[first_angles + 1])
        relatives = resting @ plane_rotations(0, 1, abductions) @ plane_rotations(1, 2, flexions)
        absolutes = []
        for parent, relative in zip(parents, relatives, strict=True):
            absolutes.append(relative if parent < 0 else absolutes[parent] @ relative)
        moves = (jnp.stack(absolutes) @ inverse_resting)[:, :3]
        weighted = (weights[:, :, None] * positions[:, None]).reshape(len(positions), -1)
        axes = np.diag([-1.0 if mirrored else 1.0, 1.0, 1.0])
        columns = moves.transpose(0, 2, 1).reshape(-1, 3) @ rotate(theta[:3], axes, 1e-4, axes)
        return weighted @ columns + theta[3:6]

    def jacobian(shift, theta, model, points, correspondences, triangles, us):
        def residuals(shift, vertices):
            a, b, c = (vertices[corner] for corner in triangles[correspondences].T)
            u, v = (us + shift).T[:, :, None]
            return points - (u * a + v * b + (1 - u - v) * c)

        # Two stages, so that the 26 directions are the last axis of what is gathered.
        vertices = posed_vertices(theta, *model)
        motions = lax.optimization_barrier(jax.jacfwd(posed_vertices)(theta, *model))
        _, push = jax.linearize(partial(residuals, shift), vertices)
        return jax.jacfwd(residuals)(shift, vertices), jax.vmap(push, -1, -1)(motions)

    triangles, us, shift = surface
    args = shift, theta, (*transforms, *skin), *measured, triangles, us
    return jitted(jacobian, args, formats.ht_jacobian)


def lstm(given):
    """A layer at a time, so that all that depends only on a layer's input leaves the scan."""

    def layer(inputs, parameters):
        weights, biases, *start = parameters

        def step(state, gates):
            (hidden, cells), (forget, output) = state, gates
            admit = jax.nn.sigmoid(hidden * weights[1] + biases[1])
            cells = cells * forget + admit * jnp.tanh(hidden * weights[3] + biases[3])
            hidden = output * jnp.tanh(cells)
            return (hidden, cells), hidden

        gates = [jax.nn.sigmoid(inputs * weights[gate] + biases[gate]) for gate in (0, 2)]
        return lax.scan(step, tuple(start), gates)[1], None

    def loss(weights, biases, ends, hidden, cells, text):
        outputs, _ = lax.scan(layer, text[:-1] * ends[0], (weights, biases, hidden, cells))
        y = outputs * ends[1] + ends[2]
        return -(text[1:] * (y - jnp.log(2 + jnp.exp(y).sum(axis=1, keepdims=True)))).mean()

    gradient = jax.grad(loss, argnums=(0, 1, 2))
    return jitted(gradient, formats.lstm_problem(given), formats.lstm_gradient)


def llsq(given):
    """Horner's rule, on all the samples at once."""
    n = given["n"]

    def squared_error(coefficients):
        t = 2 * jnp.arange(n) / (n - 1) - 1
        step = recomputed(lambda y, coefficient: (y * t + coefficient, None))
        y, _ = lax.scan(step, jnp.zeros(n), coefficients, reverse=True)
        return 0.5 * ((jnp.sign(t) - y) ** 2).sum()

    return jitted(jax.grad(squared_error), floats(given, "x"))


def lse(given):
    def log_sum_exp(x):
        a = lax.stop_gradient(x.max())
        return a + jnp.log(jnp.exp(x - a).sum())

    return jitted(jax.grad(log_sum_exp), floats(given, "x"))


def ode(given):
    """Each step's stages are computed again in the reverse pass, which beats storing them."""
    h = 2 / given["s"]

    def last_component(x):
        def slope(y):
            return x * jnp.concatenate([jnp.ones(1), y[:-1]])

        @recomputed
        def step(y, _):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            k4 = slope(y + h * k3)
            return y + h / 6 * (k1 + 2 * (k2 + k3) + k4), None

        return lax.scan(step, jnp.zeros_like(x), length=given["s"])[0][-1]

    return jitted(jax.grad(last_component), floats(given, "x"))


def kmeans(given):
    """A matrix product finds the nearest centroids, and only their distances are differentiated."""

    def cost(points, centroids):
        nearest = ((centroids**2).sum(axis=1) - 2 * points @ centroids.T).argmin(axis=1)
        return ((points - centroids[nearest]) ** 2).sum()

    def newton_direction(points, centroids):
        gradient = jax.grad(partial(cost, points))
        slope, curvature = jax.jvp(gradient, (centroids,), (jnp.ones_like(centroids),))
        return slope / curvature

    return jitted(newton_direction, floats(given, "points", "centroids"))


def forward_gradient(f):
    """One direction at a time, which in small loops is faster than `jax.jacfwd`'s batch."""
    return lambda x: jnp.stack([jax.jvp(f, (x,), (axis,))[1] for axis in np.eye(len(x))])


def argmin(f, gradient_of, start):
    """Gradient descent, with the rule for its rate that particle.ks describes."""
    gradient = gradient_of(f)

    def unfinished(state):
        x, _, g, rate, _ = state
        return (jnp.linalg.norm(g) > 1e-5) & (jnp.linalg.norm(x - (x - rate * g)) > 1e-5)

    def attempt(state):
        x, value, g, rate, successes = state
        trial = x - rate * g
        trial_value = f(trial)
        x, value, g, rate, successes = lax.cond(
            trial_value < value,
            lambda: (trial, trial_value, gradient(trial), rate, successes + 1),
            lambda: (x, value, g, rate / 2, 0),
        )
        return x, value, g, jnp.where(successes == 10, 2 * rate, rate), successes % 10

    return lax.while_loop(unfinished, attempt, (start, f(start), gradient(start), 1e-5, 0))[0]


def particle(given, inner):
    def miss(w):
        charges = jnp.array([[10.0, 10.0 - w[0]], [10.0, 0.0]])
        force = inner(lambda x: -(1 / jnp.linalg.norm(x - charges, axis=1)).sum())
        x, v = lax.while_loop(
            lambda state: state[0][1] + 0.1 * state[1][1] > 0,
            lambda state: (state[0] + 0.1 * state[1], state[1] + 0.1 * force(state[0])),
            (jnp.array([0.0, 8.0]), jnp.array([0.75, 0.0])),
        )
        return (x[0] - v[0] * x[1] / v[1]) ** 2

    return jitted(lambda w: argmin(miss, forward_gradient, w[None])[0], floats(given, "w"))


def saddle(given, inner):
    def payoff(x, y):
        return (x * x).sum() - (y * y).sum()

    def saddle_point(start):
        def best_reply(x, gradient_of):
            return argmin(lambda y: -payoff(x, y), gradient_of, start)

        x = argmin(lambda x: payoff(x, best_reply(x, inner)), forward_gradient, start)
        return jnp.concatenate([x, best_reply(x, forward_gradient)])

    return jitted(saddle_point, floats(given, "start"))


# JAX cannot reverse a while loop, so it has no rf or rr. It has no recursion for det.
DERIVATIVES = {
    ("gmm", "jacobian"): gmm,
    ("ba", "jacobian"): ba,
    ("ht", "jacobian"): ht,
    ("lstm", "jacobian"): lstm,
    ("llsq", "gradient"): llsq,
    ("lse", "gradient"): lse,
    ("ode", "gradient"): ode,
    ("kmeans", "dir"): kmeans,
    ("particle", "ff"): partial(particle, inner=forward_gradient),
    ("particle", "fr"): partial(particle, inner=jax.grad),
    ("saddle", "ff"): partial(saddle, inner=forward_gradient),
    ("saddle", "fr"): partial(saddle, inner=jax.grad),
}
