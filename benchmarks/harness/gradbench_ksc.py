"""GradBench's evals in ksc: which function of examples/gradbench answers each, and on what."""

from functools import partial

import numpy as np

import ksc
from harness import ROOT, formats
from harness.formats import floats
from harness.timing import Task

SOURCES = ROOT / "examples" / "gradbench"


def hello(module, derivative, x):
    return Task(partial(ksc.grad(module.square) if derivative else module.square, float(x)))


def gmm(module, derivative, given):
    args = *floats(given, *formats.GMM_PARAMETERS, "x"), float(given["gamma"]), given["m"]
    if not derivative:
        return Task(partial(module.log_posterior, *args))
    gradient = ksc.grad(module.log_posterior, wrt=formats.GMM_PARAMETERS)
    return Task(partial(gradient, *args), formats.gmm_gradient)


def ba(module, derivative, given):
    problem = formats.ba_problem(given)
    if not derivative:
        errors = ksc.vmap(module.errors, in_axes=(None, None, 0, 0, 0))
        return Task(partial(errors, *problem), formats.ba_errors)
    rows = ksc.vmap(module.jacobian_rows, in_axes=(None, None, 0, 0, 0, 0, None))
    return Task(partial(rows, *problem, np.arange(given["p"]), given["p"]), formats.ba_jacobian)


def ht(module, derivative, given):
    common, surface = formats.ht_problem(given)
    residuals = module.surface_residuals if surface else module.vertex_residuals
    if not derivative:
        return Task(partial(residuals, *common, *surface), np.ravel)
    jacobian = ksc.jacobian(residuals, wrt=("shift", "theta") if surface else ("theta",))
    return Task(partial(jacobian, *common, *surface), formats.ht_jacobian)


def lstm(module, derivative, given):
    problem = formats.lstm_problem(given)
    if not derivative:
        return Task(partial(module.loss, *problem))
    gradient = ksc.grad(module.loss, wrt=("weights", "biases", "ends"))
    return Task(partial(gradient, *problem), formats.lstm_gradient)


def llsq(module, derivative, given):
    function = ksc.grad(module.squared_error) if derivative else module.squared_error
    return Task(partial(function, *floats(given, "x"), given["n"]))


def lse(module, derivative, given):
    function = ksc.grad(module.log_sum_exp) if derivative else module.log_sum_exp
    return Task(partial(function, *floats(given, "x")))


def det(module, derivative, given):
    matrix = floats(given, "A")[0].reshape(given["ell"], given["ell"])
    if not derivative:
        return Task(partial(module.determinant, matrix))
    return Task(partial(ksc.grad(module.determinant), matrix), np.ravel)


def ode(module, derivative, given):
    function = ksc.grad(module.last_component) if derivative else module.solution
    return Task(partial(function, *floats(given, "x"), given["s"]))


def kmeans(module, derivative, given):
    points, centroids = floats(given, "points", "centroids")
    if not derivative:
        return Task(partial(module.cost, points, centroids))
    gradient = ksc.grad(module.cost, wrt="centroids")
    direction = np.zeros_like(points), np.ones_like(centroids)

    def newton_direction():
        slope, curvature = ksc.jvp(gradient, (points, centroids), direction)
        return slope / curvature

    return Task(newton_direction)


def particle(module, modes, given):
    return Task(partial(module.aim, float(given["w"]), *modes))


def saddle(module, modes, given):
    start = tuple(map(float, given["start"]))
    return Task(partial(module.saddle_point, start, *modes), np.ravel)


# For each eval: what prepares a task, and what each of the eval's functions asks of it.
EVALS = {
    "hello": (hello, {"square": False, "double": True}),
    "gmm": (gmm, {"objective": False, "jacobian": True}),
    "ba": (ba, {"objective": False, "jacobian": True}),
    "ht": (ht, {"objective": False, "jacobian": True}),
    "lstm": (lstm, {"objective": False, "jacobian": True}),
    "llsq": (llsq, {"primal": False, "gradient": True}),
    "lse": (lse, {"primal": False, "gradient": True}),
    "det": (det, {"primal": False, "gradient": True}),
    "ode": (ode, {"primal": False, "gradient": True}),
    "kmeans": (kmeans, {"cost": False, "dir": True}),
    "particle": (particle, formats.NESTED_MODES),
    "saddle": (saddle, formats.NESTED_MODES),
}


def load(name, **options):
    """An eval's program. The options are those of `ksc.load`."""
    if name not in EVALS:
        raise ValueError(f"there is no eval {name!r}; the evals are {', '.join(EVALS)}")
    libraries = [SOURCES / "geometry.ks"] if name in ("ba", "ht") else []
    return ksc.load(*libraries, SOURCES / f"{name}.ks", **options)


def task(module, name, function, given) -> Task:
    prepare, functions = EVALS[name]
    if function not in functions:
        raise ValueError(f"{name} has no function {function!r}, only {', '.join(functions)}")
    return prepare(module, functions[function], given)
