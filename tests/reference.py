"""The method at its slowest and most obvious, to hold the product against. It imports nothing from the package."""

import numpy as np
from scipy import stats


def distance(x, y, covariance):
    difference = np.subtract(x, y)
    return np.sqrt(difference @ np.linalg.solve(covariance, difference))


def moments(history):
    return history.mean(0), np.atleast_2d(np.cov(history, rowvar=False))


def distance_from(history, record):
    """Over the sensors that the record has."""
    present = ~np.isnan(record)
    return distance(record[present], *moments(history[:, present]))


def distances(records, warmup):
    """Of each record after the warm-up, from all the earlier ones."""
    return np.array([distance_from(records[:i], records[i]) for i in range(warmup, len(records))])


def chi2_p(distance, dims):
    return stats.chi2.sf(distance**2, dims)


def f_law(distance, dims, count):
    """The upper and lower tail of a new Gaussian record's distance from `count` earlier ones."""
    f = count * (count - dims) / ((count**2 - 1) * dims) * distance**2
    return stats.f.sf(f, dims, count - dims), stats.f.cdf(f, dims, count - dims)


def blame(history, record):
    """(column, expected, share) for each present sensor, worst first, from its regression on the other present ones."""
    present, found = np.flatnonzero(~np.isnan(record)), []
    for j in present:
        others = present[present != j]
        inputs = np.column_stack([np.ones(len(history)), history[:, others]])
        slopes = np.linalg.lstsq(inputs, history[:, j])[0]
        expected = slopes @ [1, *record[others]]
        found.append((j, expected, (record[j] - expected) ** 2 / np.var(history[:, j] - inputs @ slopes)))
    total = sum(squared for _, _, squared in found)
    return sorted(((j, expected, squared / total) for j, expected, squared in found), key=lambda item: -item[2])


def johnson_lindenstrauss(points, epsilon):
    """Dimensions that keep every squared distance among the points within 1 ± ε (Dasgupta and Gupta, 2003)."""
    return int(np.ceil(4 * np.log(points) / (epsilon**2 / 2 - epsilon**3 / 3)))


# The default profile, on healthy and complete rows of sensors that all vary.

SMOOTHING, WHITE = 0.2, 0.2 / 1.8
"""The gain of the shift, and the share of white noise's variance that is left in it."""


def initial_scaling(first_rows):
    """Each sensor's upper median, and its root mean square distance from that."""
    centre = np.sort(first_rows, axis=0)[len(first_rows) // 2]
    return centre, np.sqrt(((first_rows - centre) ** 2).mean(0))


def f_score(f, above, below):
    """The normal score of f under F(above, below): the signed root deviance with Barndorff-Nielsen's correction."""
    f = 1.001 if abs(f - 1) < 1e-3 else f
    pooled = above * f + below
    root = np.sign(f - 1) * np.sqrt((above + below) * np.log(pooled / (above + below)) - above * np.log(f))
    return root + np.log((f - 1) / pooled * np.sqrt(above * below * (above + below) / 2) / root) / root


class View:
    """Second moments of a departure from the baseline. Its distance² · to_f is scale · F(dof, tail)."""

    def __init__(self, dims, white, independent, span, burst):
        self.white, self.independent, self.span, self.burst = white, independent, span, burst
        self.covariance, self.fourth = white * np.eye(dims), np.zeros(dims)
        self.root_mean = self.root_variance = 0.0
        self.tail = 1e-9

    def chi2(self, departure):
        """The distance² by the loaded covariance of the last refresh, and the same on the scale of chi-squared."""
        squared = departure @ np.linalg.solve(self.loaded, departure)
        return squared, squared * self.to_f * self.dof / self.scale

    def learn(self, departure, rate):
        self.covariance += rate * (np.outer(departure, departure) - self.covariance)
        self.fourth += rate * (departure**4 - self.fourth)

    def learn_null(self, chi2, rate):
        miss = np.cbrt(min(chi2 * self.scale / self.dof, 30)) - self.root_mean
        self.root_mean += rate * miss
        self.root_variance = (1 - rate) * (self.root_variance + rate * miss**2)

    def fit_null(self, evenness, weight, null_weight):
        dims, records = len(self.fourth), weight * self.independent
        mean = np.trace(np.linalg.solve(self.loaded, self.covariance))
        self.dof, mean = max(mean + 0.8 * evenness * (dims - mean) * mean / dims, 1), max(mean, 0.9)
        free = max(records - mean, records / 4)
        self.to_f, self.tail, self.scale = free / (records * mean), max(free, 7.5), 1.0
        if null_weight > 30:
            a = 2 / (9 * self.dof)
            gaussian = a * (1 + 0.7 * a) * (1 + 1.5 / np.sqrt(null_weight * self.independent))
            excess = max(np.log1p(self.root_variance / self.root_mean**2) - gaussian, 1e-9)
            self.tail = max(min(free, 2 / (9 * excess)), 7.5)
            self.scale = max(1 if self.tail < 30 else 0.98, self.root_mean**3 * np.exp(3 * a - 4 / (3 * self.tail)))


class Views:
    """Hotelling's T² of the level and MEWMA of the shift, over values that start with mean 0 and variance 1."""

    def __init__(self, dims):
        self.level, self.shift = View(dims, 1, 1, 0.015, 0.075), View(dims, WHITE, SMOOTHING, 0.005, 0.2)
        self.dims, self.weight, self.null_weight = dims, 2.0, 0.0
        self.baseline, self.ewma, self.last, self.lag, self.wander, self.mean, self.smooth = np.zeros((7, dims))
        self.step, self.variance, self.jitter = np.ones((3, dims))
        self.refresh()

    def doubts(self):
        """How far each sensor's relation to the others may drift, from 0 to 1, and how evenly that loads them."""
        own = np.diag(self.level.covariance)
        level, shift = (
            np.diag(np.linalg.inv(view.covariance + np.diag(1e-6 * view.white * (own + self.step**2))))
            for view in (self.level, self.shift)
        )
        gaussian = np.abs(self.level.fourth / own**2 - 3).mean() < 0.5
        free = 1 - self.dims / (self.weight * SMOOTHING)
        if free <= 0.5:
            return 1.0, 1.0
        least = max(0.01, 0 if gaussian else (30 / self.level.tail) ** 4)
        doubts = np.minimum(np.maximum(np.maximum(level / (shift * WHITE * free) - 1.3, 1 / (level * own)), least), 1)
        return doubts, doubts.mean() if gaussian else 1.0

    def refresh(self):
        (doubts, evenness), own = self.doubts(), np.diag(self.level.covariance)
        for view in self.level, self.shift:
            variance = np.diag(view.covariance)
            loading = (
                doubts * (0.06 * variance + self.wander + view.span * np.maximum(self.variance - own, 0))
                + 0.25 * (self.dims / (self.weight * view.independent + self.dims)) ** 2 * variance
                + view.burst * np.maximum(np.minimum(view.fourth / variance, 100 * variance) - 4 * variance, 0)
                + 0.001 * self.step**2
            )
            view.loaded = view.covariance + np.diag(loading)
            view.fit_null(evenness, self.weight, self.null_weight)
        self.sd = np.sqrt(np.diag(self.level.loaded))
        self.gain = 0.2 * np.maximum(1 - 2 * self.jitter / self.variance, 0)
        self.fresh = min(max(5, int(self.weight / 20)), 200)

    def update(self, x):
        """The deciding view's distance and the p-value of x, which is then learned."""
        level = x - self.baseline
        self.ewma = self.ewma + SMOOTHING * (level - self.ewma)
        views = {self.level: level, self.shift: self.ewma}
        seen = {view: view.chi2(departure) for view, departure in views.items()}
        score, squared = max((f_score(chi2 / v.dof, v.dof, v.tail), squared) for v, (squared, chi2) in seen.items())

        self.step, self.last, self.weight = np.minimum(self.step, np.abs(x - self.last)), x, self.weight + 1
        rate, miss = 1 / self.weight, x - self.mean
        for view, departure in views.items():
            view.learn(departure, rate)
        self.mean, self.variance = self.mean + rate * miss, (1 - rate) * (self.variance + rate * miss**2)
        self.jitter = self.jitter + rate * ((x - self.smooth) ** 2 - self.jitter)
        self.smooth = self.smooth + SMOOTHING * (x - self.smooth)
        self.lag = self.lag + min(1, 8 * rate) * (level - self.lag)
        self.wander = self.wander + min(1, 4 * rate) * (self.lag**2 - self.wander)
        self.baseline = (
            self.baseline + rate * level + self.gain * np.clip((1 - rate) * level, -6 * self.sd, 6 * self.sd)
        )
        if self.weight > max(30, 6 * self.dims):
            self.null_weight = min(self.null_weight + 1, max(50, self.weight / 2))
            for view, (_, chi2) in seen.items():
                view.learn_null(chi2, 1 / self.null_weight)
        self.fresh -= 1
        if self.fresh <= 0:
            self.refresh()
        return np.sqrt(squared), 1 - stats.norm.cdf(score) ** 2


def default_profile(records, first_rows=20):
    """Each record's distance and p-value."""
    (centre, scale), views = initial_scaling(records[:first_rows]), Views(records.shape[1])
    return np.array([views.update(x) for x in (records - centre) / scale]).T


def forecast(context, values, hour):
    """A context's features, and each sensor's expected value and band, from its named fields and one complete row."""
    source = {name.removeprefix("sources."): field for name, field in context.items() if name.startswith("sources.")}
    source = source or dict.fromkeys(
        ["sensor", "frequency", "phase", "centre", "unit", "quick", "slow"], np.zeros(0, int)
    )
    x = values[source["sensor"]]
    x = np.where(source["frequency"] > 0, np.sin(source["frequency"] * x + source["phase"]), x)
    x = np.clip((x - source["centre"]) / source["unit"], -8, 8)
    quick, slow = source["quick"], source["slow"]
    f = [1, *x, *(quick + 0.3 * (x - quick)), *(slow + 0.05 / context["stride"] * (x - slow))]
    if context["timed"]:
        f += [wave(k * 2 * np.pi * hour / 24) for k in (1, 2) for wave in (np.sin, np.cos)]
        f += [hour // 24 == day for day in range(context["days"])]
        f += [int(hour % 24) == each for each in range(context["hours"])]
    for h in range(len(f), context["size"]):
        i, j, k, a, b, c, knot = (context[f"hinges.{name}"][h] for name in (*"ijkabc", "knot"))
        keep, last = context["hinges.keep"][h], context["hinges.last"][h]
        f.append(keep * last + (1 - keep) * max(a * f[i] + b * f[j] + c * f[k] - knot, 0))
    f, weight = np.array(f, float), context["weight"]

    # The leverage is the Mahalanobis distance of the conditions. For peers those are the other sensors' columns.
    reach = 1 + len(x) if context["leaves_own"] or not len(x) else len(f)
    factor = np.zeros((reach, reach))
    factor[np.tril_indices(reach)] = context["inverse"][: reach * (reach + 1) // 2]
    gram = np.linalg.inv(factor.T @ np.diag(context["precision"][:reach]) @ factor)
    leverage = []
    for j in range(len(values)):
        kept = np.flatnonzero(np.r_[True, source["sensor"] != j]) if context["leaves_own"] else np.arange(reach)
        leverage.append(f[kept] @ np.linalg.solve(gram[np.ix_(kept, kept)], f[kept]) * weight / reach)
    least = 0.25 * context["band_moment"][:, 0] / weight + context["least_band"]
    band = 1.25 * np.maximum(context["band_slopes"] @ f, least) * np.sqrt(np.maximum(np.array(leverage) / 3, 1))

    # It widens where a related column is outside its known range, or is a peer at rest, saturated or levelling off.
    sensor, quick, margin = source["sensor"], f[1 + len(x) : 1 + 2 * len(x)], 1e-5 * context["swing"]
    pinned = ((values <= context["floor"] + margin) | (values >= context["ceiling"] - margin))[sensor]
    for j in range(len(values) if len(x) else 0):
        kin, low, high = context["kin"][:, j] != 0, source["low"], source["high"]
        beyond = np.maximum(np.maximum(x, quick) - high, low - np.minimum(x, quick))[kin].max(initial=-8)
        levelling = ((x < low) | (x > high))[sensor == j].any() and beyond > -0.2
        untold = levelling or (context["leaves_own"] and pinned[kin].any())
        band[j] = np.hypot(band[j], 0.7 * context["swing"][j] * max(beyond, 0)) * (6 if untold else 1)
    seen = np.minimum(context["lowest"], values), np.maximum(context["highest"], values)
    return f, np.clip(np.clip(context["slopes"] @ f, *seen), context["floor"], context["ceiling"]), band
