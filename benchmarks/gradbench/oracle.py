"""What each eval must answer, written apart from the tool.

The functions accept complex numbers, so one tiny imaginary step gives a derivative to full
precision with no rule of calculus.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

Vector = Sequence[complex]
Input = dict[str, Any]


def slopes(function: Callable[[], complex], values: list[Any]) -> list[Any]:
    """The function's slopes for the numbers in `values`, which it reads, in the same shape."""
    step = 1e-40
    result: list[Any] = []
    for i, value in enumerate(values):
        if isinstance(value, list):
            result.append(slopes(function, value))
        else:
            values[i] = complex(value, step)
            result.append(function().imag / step)
            values[i] = value
    return result


def logsumexp(x: Vector) -> complex:
    shift = max(v.real for v in x)
    return shift + cmath.log(sum(cmath.exp(v - shift) for v in x))


def lse(given: Input) -> dict[str, Any]:
    x = given["x"]
    return {"primal": logsumexp(x).real, "gradient": slopes(lambda: logsumexp(x), x)}


def llsq(given: Input) -> dict[str, Any]:
    x, n = given["x"], given["n"]
    points = [(2 * i - n + 1) / (n - 1) for i in range(n)]
    rows = [(t, (t > 0) - (t < 0) - sum(c * t**j for j, c in enumerate(x))) for t in points]
    return {
        "primal": sum(r * r for _, r in rows) / 2,
        "gradient": [-sum(r * t**j for t, r in rows) for j in range(len(x))],
    }


def ode(given: Input) -> dict[str, Any]:
    x, h = given["x"], 2 / given["s"]

    def solve() -> Vector:
        """On a linear system, a step is the exponential series up to its fourth term."""
        y = [1 + 0j] + [0j] * len(x)
        for _ in range(given["s"]):
            term = y
            for order in range(1, 5):
                term = [0j] + [h / order * a * b for a, b in zip(x, term[:-1], strict=True)]
                y = [a + b for a, b in zip(y, term, strict=True)]
        return y[1:]

    return {"primal": [v.real for v in solve()], "gradient": slopes(lambda: solve()[-1], x)}


def det(given: Input) -> dict[str, Any]:
    entries, order = given["A"], given["ell"]

    def eliminate() -> complex:
        rows = [entries[r * order : (r + 1) * order] for r in range(order)]
        product = 1 + 0j
        while rows:
            best = max(range(len(rows)), key=lambda r: abs(rows[r][0]))
            top = rows.pop(best)
            product *= (-1) ** best * top[0]
            rows = [[r[c] - r[0] / top[0] * top[c] for c in range(1, len(r))] for r in rows]
        return product

    return {"primal": eliminate().real, "gradient": slopes(eliminate, entries)}


def gmm(given: Input) -> dict[str, Any]:
    d, m, gamma = given["d"], given["m"], given["gamma"]
    nu = d + m + 1
    log_gamma = d * (d - 1) / 4 * math.log(math.pi)
    log_gamma += sum(math.lgamma(nu / 2 - j / 2) for j in range(d))

    def posterior() -> complex:
        total = 0j
        betas: list[list[complex]] = [[] for _ in given["x"]]
        for alpha, mu, q, below in zip(*(given[key] for key in keys), strict=True):
            places = [(r, j) for j in range(d) for r in range(j + 1, d)]
            factor = dict(zip(places, below, strict=True))
            factor |= {(j, j): cmath.exp(q[j]) for j in range(d)}
            total -= gamma**2 / 2 * sum(v * v for v in factor.values()) - m * sum(q)
            total += nu * d * math.log(gamma / math.sqrt(2)) - log_gamma
            for x, row in zip(given["x"], betas, strict=True):
                y = [sum(factor[r, j] * (x[j] - mu[j]) for j in range(r + 1)) for r in range(d)]
                row.append(alpha + sum(q) - sum(v * v for v in y) / 2)
        normaliser = logsumexp(given["alpha"]) + d / 2 * math.log(2 * math.pi)
        return total + sum(logsumexp(row) - normaliser for row in betas)

    keys = ["alpha", "mu", "q", "l"]
    return {
        "objective": posterior().real,
        "jacobian": {key: slopes(posterior, given[key]) for key in keys},
    }


def lstm(given: Input) -> dict[str, Any]:
    main, extra, sequence = given["main_params"], given["extra_params"], given["sequence"]
    b = len(sequence[0])

    def predict(e: int, z: float, state: list[list[complex]]) -> complex:
        u: complex = z * extra[0][e]
        for j in range(0, len(main), 2):
            hidden, cell = state[j], state[j + 1]
            gates = zip([u, hidden[e]] * 2, main[j][e::b], main[j + 1][e::b], strict=True)
            *opened, change = (v * weight + bias for v, weight, bias in gates)
            forget, admit, emit = ((1 + cmath.tanh(v / 2)) / 2 for v in opened)
            cell[e] = cell[e] * forget + admit * cmath.tanh(change)
            u = hidden[e] = emit * cmath.tanh(cell[e])
        return complex(u * extra[1][e] + extra[2][e])

    def loss() -> complex:
        state = [list(row) for row in given["state"]]
        total = 0j
        for t in range(len(sequence) - 1):
            y = [predict(e, z, state) for e, z in enumerate(sequence[t])]
            normaliser = logsumexp([*y, math.log(2)])
            total += sum(z * (normaliser - v) for z, v in zip(sequence[t + 1], y, strict=True))
        return total / (b * (len(sequence) - 1))

    rows = slopes(loss, main + extra)
    return {"objective": loss().real, "jacobian": [v for row in rows for v in row]}


def ba(given: Input) -> dict[str, Any]:
    n, m, p, w = given["n"], given["m"], given["p"], given["w"]
    variables = [*given["cam"], *given["x"], w]

    def error(k: int) -> complex:
        """The rotation is the exponential series of the cross product."""
        r, centre, point = variables[:3], variables[3:6], variables[11:14]
        focal, *principal, first, second = variables[6:11]
        y = term = [a - b for a, b in zip(point, centre, strict=True)]
        for order in range(1, 30):
            term = [(r[i - 2] * term[i - 1] - r[i - 1] * term[i - 2]) / order for i in range(3)]
            y = [a + b for a, b in zip(y, term, strict=True)]
        rho = (y[0] ** 2 + y[1] ** 2) / y[2] ** 2
        seen = focal * y[k] / y[2] * (1 + first * rho + second * rho**2) + principal[k]
        return complex(variables[14] * (seen - given["feat"][k]))

    columns = [*range(11), *range(11 * n, 11 * n + 3), 11 * n + 3 * m]
    starts = [*range(0, 30 * p, 15), *range(30 * p, 31 * p + 1)]
    partials = slopes(lambda: error(0), variables) + slopes(lambda: error(1), variables)
    return {
        "objective": {
            "reproj_error": {"elements": [error(0).real, error(1).real], "repeated": p},
            "w_err": {"element": 1 - w * w, "repeated": p},
        },
        "jacobian": {
            "rows": [*starts[:30], starts[-1]],
            "cols": [*columns, *columns, columns[-1] + p - 1],
            "vals": [*partials, -2 * w],
        },
    }


def kmeans(given: Input) -> dict[str, Any]:
    centroids = given["centroids"]
    clusters: list[list[list[float]]] = [[] for _ in centroids]
    cost = 0.0
    for point in given["points"]:
        distance, nearest = min((math.dist(point, c), j) for j, c in enumerate(centroids))
        clusters[nearest].append(point)
        cost += distance**2
    return {
        "cost": cost,
        "dir": [
            [v - sum(point[e] for point in cluster) / len(cluster) for e, v in enumerate(centroid)]
            for centroid, cluster in zip(centroids, clusters, strict=True)
        ],
    }
