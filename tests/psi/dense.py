"""A slow, readable twin of the engine: dense matrices, the strategies as defined, and rejection sampling."""

from functools import cache

import numpy as np

from gwaskpsi import kernels as builders


def lemma_one(kernel):
    """The unbiased HSIC's matrix, term by term from its definition."""
    n = len(kernel)
    hollow, ones = kernel - np.diag(np.diag(kernel)), np.ones((n, n))
    second = hollow.sum() / ((n - 1) * (n - 2)) * (ones - np.eye(n))
    third = ones @ hollow - np.diag(hollow.sum(axis=0))
    return (hollow + second - (third + third.T) / (n - 2)) / (n * (n - 3))


class Dense:
    def __init__(self, kernels, score="centred", penalty=0.0, sigma=None, two_sided=False, **rule):
        self.n, self.count = len(kernels[0]), len(kernels)
        self.centre = np.eye(self.n) - 1 / self.n
        self.kernels = [self.centre @ kernel @ self.centre for kernel in kernels]
        self.score, self.penalty, self.sigma, self.two_sided = score, penalty, sigma, two_sided
        self.size, self.strategy = rule["n_select"], rule.get("strategy", "screening")
        self.condition = rule.get("condition", "set")
        self.matrix, self.hat = cache(self.matrix), cache(self.hat)

    def summed(self, mask):
        return sum(kernel for index, kernel in enumerate(self.kernels) if mask >> index & 1)

    def hat(self, name, mask):
        kernel = self.summed(mask)
        if name == "krr":
            return kernel @ np.linalg.inv(kernel + np.eye(self.n))
        values, vectors = np.linalg.eigh(kernel)
        kept = vectors[:, values / self.n > 1e-4]
        return kept @ kept.T

    def matrix(self, name, mask):
        kernel = self.summed(mask)
        if name == "biased":
            return kernel / (self.n - 1) ** 2
        if name == "centred":
            return (kernel - np.trace(kernel) / (self.n - 1) * self.centre) / (self.n - 1) ** 2
        return lemma_one(kernel) if name == "unbiased" else self.hat(name, mask) @ self.hat(name, mask)

    def residuals(self, y):
        r = np.atleast_2d(y) @ self.centre
        return r / (self.sigma or np.linalg.norm(r, axis=1, keepdims=True) / np.sqrt(self.n - 1))

    def scores(self, r):
        """Of every subset (draws x 2^kernels)."""
        table = np.full((len(r), 1 << self.count), -np.inf)
        for mask in range(1, 1 << self.count):
            if self.score in ("krr", "kpcr") or mask & (mask - 1) == 0:
                table[:, mask] = ((r @ self.matrix(self.score, mask)) * r).sum(axis=1) - self.penalty
                table[:, mask] -= self.penalty * (mask.bit_count() - 1)
            else:
                table[:, mask] = table[:, mask & -mask] + table[:, mask & (mask - 1)]
        return table

    def select(self, r):
        """Each draw's selected set as bits, and what the test conditions on."""
        table, rows, bits = self.scores(r), np.arange(len(r)), 1 << np.arange(self.count)
        backward, adaptive = self.strategy == "backward", self.size == "adaptive"
        states = [np.full(len(r), bits.sum() if backward else 0)]
        size = (1 if backward else self.count) if adaptive else self.size
        for _ in range(self.count - size if backward else size):
            state = states[-1][:, None]
            values = table[rows[:, None], bits if self.strategy == "screening" else state ^ bits]
            tied = best(np.where(((state & bits) > 0) == backward, values, -np.inf))
            states.append(
                states[-1] ^ (bits[::-1][tied[:, ::-1].argmax(1)] if backward else bits[tied.argmax(1)])
            )
        path, chosen = np.column_stack(states), states[-1]
        if adaptive:
            by_size = path[:, ::-1] if backward else path[:, 1:]
            chosen = by_size[rows, best(table[rows[:, None], by_size]).argmax(axis=1)]
        return chosen, np.column_stack([chosen, path]) if self.condition == "order" else chosen[:, None]

    def statistic(self, name, mask, r):
        """The statistic, with one-sided zeros ranked below 0."""
        if name == "hsic":
            score = "centred" if self.score in ("krr", "kpcr") else self.score
            return ((r @ self.matrix(score, mask)) * r).sum(axis=1)
        hat = self.hat(name, mask)
        h = np.linalg.eigvalsh(hat)
        h = h[h > 1e-9]
        a, b = ((r @ hat) * r).sum(axis=1), ((r @ hat) ** 2).sum(axis=1)
        low, high = np.full(len(r), -20.0), np.full(len(r), 25.0)  # log(1 / max h - theta), by bisection
        for _ in range(36):
            theta = 1 / h.max() - np.exp((low + high) / 2)
            rising = a - theta * b > (h / (1 - theta[:, None] * h)).sum(axis=1)
            low, high = np.where(rising, low, (low + high) / 2), np.where(rising, (low + high) / 2, high)
        ratio = 2 * np.log(1 - theta[:, None] * h).sum(axis=1) + 2 * theta * a - theta**2 * b
        return ratio if self.two_sided else np.where(a > h.sum(), ratio, a - h.sum())

    def test(self, y, statistics, rng, accepted=2000, most=300_000):
        """The selected set, and for each statistic its value, its hits and the draws in the event."""
        r = self.residuals(y)
        (mask,), event = self.select(r)
        kept, drawn = [], 0
        while sum(map(len, kept)) < accepted and drawn < most:
            draws = self.residuals(rng.standard_normal((10_000, self.n)) * (self.sigma or 1))
            kept.append(draws[(self.select(draws)[1] == event).all(axis=1)])
            drawn += len(draws)
        draws, results = np.concatenate(kept)[: 2 * accepted], {}
        for name in statistics:
            observed = self.statistic(name, int(mask), r)[0]
            results[name] = (
                observed,
                int((self.statistic(name, int(mask), draws) >= observed).sum()),
                len(draws),
            )
        return {index for index in range(self.count) if mask >> index & 1}, results


def best(values):
    top = values.max(axis=1, keepdims=True)
    return values >= top - 1e-9 * np.abs(top)


def random_kernels(rng, n, count, kinds=("linear", "ibs", "gaussian")):
    """Correlated kernels of mixed ranks and scales."""
    shared, made = rng.standard_normal((n, 1)), []
    kind = rng.choice(kinds)
    for _ in range(count):
        x = rng.standard_normal((n, rng.integers(1, 4))) + rng.uniform(0, 1) * shared
        if kind == "ibs":
            made.append(builders.ibs(np.digitize(x, np.quantile(x, [0.45, 0.8]))))
        else:
            made.append(
                builders.gaussian(x) if kind == "gaussian" else x @ x.T / x.shape[1] * rng.uniform(0.3, 1)
            )
    return made


def z_score(p, se, hits, draws):
    """The error of p against a count of hits, in their combined standard errors."""
    return (p - hits / draws) / np.sqrt(se**2 + max(p * (1 - p), 1 / draws) / draws)
