"""Tails of a weighted sum of discrete observations, given their total (Skovgaard 1987)."""

import math

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats


@compiled
def _cumulants(
    weights: Floats, offsets: Floats, table: Floats, reach: float, t: float, u: float, out: Floats
) -> None:
    """K(t, u) = sum of b(offset + t weight + u), then its gradient and Hessian, in `out`.

    `table` holds b and its first three derivatives on an even grid over +-reach; beyond it b is linear.
    """
    step = 2 * reach / (len(table) - 1)
    k = k_t = k_u = k_tt = k_tu = k_uu = 0.0
    for i in range(len(weights)):
        a = weights[i]
        point = offsets[i] + t * a + u
        inside = min(max(point, -reach), reach)
        node = int((inside + reach) / step + 0.5)
        d = inside + reach - node * step
        second = table[node, 2] + d * table[node, 3]
        first = table[node, 1] + d * (table[node, 2] + second) / 2
        k += table[node, 0] + d * (table[node, 1] + d * (2 * table[node, 2] + second) / 6)
        k += (point - inside) * first
        k_t += a * first
        k_u += first
        k_tt += a * a * second
        k_tu += a * second
        k_uu += second
    out[0], out[1], out[2], out[3], out[4], out[5] = k, k_t, k_u, k_tt, k_tu, k_uu


@compiled
def deviates(
    weights: Floats, z: Floats, smoothing: Floats, offsets: Floats, table: Floats, reach: float
) -> Floats:
    """For each row of weights, the normal deviates of its sum's two tails beyond z standard deviations.

    A normal term of variance `smoothing` is added to the sum. It stands for the uniform one of a mid-p
    value, and it keeps the saddlepoint finite at the edge of the sum's range.

    Parameters
    ----------
    weights : ndarray
        k x observations.
    z, smoothing : ndarray
        One for each row.
    offsets, table, reach
        As in `Law`.

    Returns
    -------
    ndarray
        k x 2: the upper tail, then the lower.
    """
    result = np.empty((len(z), 2))
    null, now = np.empty(6), np.empty(6)
    for row in range(len(z)):
        _cumulants(weights[row], offsets, table, reach, 0.0, 0.0, null)
        spread = math.sqrt(null[3] - null[4] ** 2 / null[5])
        for side in range(2):
            target = null[1] + (1 - 2 * side) * z[row] * spread
            for i in range(6):
                now[i] = null[i]
            t = u = rate = determinant = 0.0
            for _ in range(50):
                slope_t, slope_u = target - now[1] - smoothing[row] * t, null[2] - now[2]
                curve_t, curve_u = now[3] + smoothing[row], now[5] + 1e-9
                determinant = curve_t * curve_u - now[4] ** 2
                step_t = (curve_u * slope_t - now[4] * slope_u) / determinant
                step_u = (curve_t * slope_u - now[4] * slope_t) / determinant
                if step_t * slope_t + step_u * slope_u < 1e-8 or rate > z[row] ** 2 + 30:
                    break
                for _ in range(40):
                    _cumulants(weights[row], offsets, table, reach, t + step_t, u + step_u, now)
                    gain = (t + step_t) * target + (u + step_u) * null[2] - now[0] + null[0]
                    gain -= smoothing[row] * (t + step_t) ** 2 / 2
                    if gain >= rate:
                        break
                    step_t, step_u = step_t / 3, step_u / 3
                t, u, rate = t + step_t, u + step_u, gain
            w = math.sqrt(2 * rate)
            result[row, side] = w + math.log(abs(t) * math.sqrt(determinant / null[5]) / w) / w
    return result
