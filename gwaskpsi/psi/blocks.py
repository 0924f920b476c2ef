"""Blocks of draws from a tilt, kept where the event holds. This is the sampler's inner loop.

Four things make a draw cost a few nanoseconds.

- A standard normal vector is split in two halves, a and b. A block draws 64 of each, and every a + b and
  a - b is a draw. A form is then q(a) + q(b) plus or minus a cross term, which takes one short product. Each
  draw has the right law. Draws that share a half are weakly dependent, and standard errors allow for it.
- Normal coordinates are copied from a pool.
- Draws of small weight are thinned at random, and the survivors weighted up. A draw's *cost* is minus the log
  of its chance to survive.
- Only the *early* forms decide which draws are kept. The *late* ones are computed for those draws alone.
"""

import math

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.lanes import LANES, filled, load, lowest_bit, not_negative, store, table, total

BLOCK = 2 * LANES * LANES  # draws
KEPT = 192  # the draws of a block that thinning aims to keep
HIGHEST_COST = 6.0
PUSH = 1.5  # how much harder the draws on the wrong side of a tail's boundary are thinned
WINNER, LOSER, END = 1, -1, 0  # the roles in `comparison_steps`


@compiled
def split_loadings(columns: Floats, weights: Floats, first_late: int) -> tuple[Floats, Floats, Floats]:
    """Express the forms' columns in the two halves of a standard normal vector.

    Coordinates i and i + d / 2 are rotated by 45 degrees, so that no form depends mostly on one half.

    Parameters
    ----------
    columns : (d, k) array
        The whitened columns, in the working precision.
    weights : (late forms, k) array
    first_late : int
        The first column of the late forms.

    Returns
    -------
    loadings : (2, k, d / 2) array
    late_loadings, late_weights : tables
        The late columns, in panels of 64: a row for each panel, half and coordinate, and one for each panel
        and late form.
    """
    size, count = columns.shape
    half, panels = (size + 1) // 2, (count - first_late + LANES - 1) // LANES
    loadings = np.zeros((2, count, half), columns.dtype)
    late_loadings, late_weights = table(2 * panels * half, columns), table(panels * len(weights), columns)
    for column in range(count):
        loadings[0, column, half - 1] = columns[half - 1, column]  # it has no partner if d is odd
        for c in range(size // 2):
            first, second = columns[c, column], columns[half + c, column]
            loadings[0, column, c] = (first + second) * math.sqrt(0.5)
            loadings[1, column, c] = (first - second) * math.sqrt(0.5)
        if column >= first_late:
            panel, lane = divmod(column - first_late, LANES)
            for part in range(2):
                for c in range(half):
                    late_loadings[(2 * panel + part) * half + c, lane] = loadings[part, column, c]
            for form in range(len(weights)):
                late_weights[panel * len(weights) + form, lane] = weights[form, column]
    return loadings, late_loadings, late_weights


@compiled
def comparison_steps(pairs: Ints, count: int) -> Ints:
    """Group an event's comparisons, so that a few minima check them all.

    Winners that beat the same losers form a group, which holds if its lowest winner beats its highest loser.

    Parameters
    ----------
    pairs : (comparisons, 2) array
        A winning and a losing score. Score -1 is 0.
    count : int
        The number of scores.

    Returns
    -------
    (steps, 2) array
        For each group, rows (score, WINNER), then rows (score, LOSER), then (0, END).
    """
    beats, steps, used = (
        np.zeros((count + 1, count + 1), np.bool_),
        np.zeros((3 * len(pairs), 2), np.int64),
        0,
    )
    waiting = np.zeros(count + 1, np.bool_)
    for pair in range(len(pairs)):
        beats[pairs[pair, 0], pairs[pair, 1]] = waiting[pairs[pair, 0]] = True
    for first in range(-1, count):
        if not waiting[first]:
            continue
        for winner in range(first, count):
            same = waiting[winner]
            for loser in range(count + 1 if same else 0):
                same &= beats[winner, loser] == beats[first, loser]
            if same:
                steps[used, 0], steps[used, 1], waiting[winner], used = winner, WINNER, False, used + 1
        for loser in range(-1, count):
            if beats[first, loser]:
                steps[used, 0], steps[used, 1], used = loser, LOSER, used + 1
        used += 1
    return steps[:used]


@compiled
def draw_blocks(
    loadings: Floats,
    late_loadings: Floats,
    late_weights: Floats,
    spans: Ints,
    weights: Floats,
    steps: Ints,
    offsets: Floats,
    rows: Floats,
    dof: int,
    known: bool,
    normals: Floats,
    exponentials: Floats,
    picks: Ints,
    other_squares: Floats,
    thinning: float,
) -> tuple[Floats, Floats, Ints, int, float]:
    """Draw blocks from a tilt, and keep the draws that are in the event and survive thinning.

    Parameters
    ----------
    loadings, late_loadings, late_weights : arrays
        From `split_loadings`.
    spans : (early forms, 2) array
        Each early form's first column, and the one after its last.
    weights : (forms, k) array
        Each form's weights of the squared columns, in the working precision.
    steps, offsets : arrays
        The event, from `comparison_steps` and `Problem.offsets`.
    rows : (2, forms + 2) array
        The tilt's exponent, and the boundary of a tail, or zeros.
    dof : int
    known : bool
        The dimension of the null vector, and whether sigma is known.
    normals, exponentials : 1-D arrays
        The pools.
    picks : (blocks, coordinates + 1) array
        Where to read the normals for each of d or more coordinates, and the exponentials.
    other_squares : (blocks, 2, 64) array
        Each half's sum of squares in the remaining coordinates.
    thinning : float
        The cost is the tilt's exponent less this, within 0 and `HIGHEST_COST`.

    Returns
    -------
    values : (forms + 2, kept) array
        As the statistics see them: on the sphere, unless sigma is known.
    importance_weights : (kept,) array
        Relative to the tilt's bound.
    halves : (kept, 2) array
        Each draw's a and b, numbered together from 0 to 128 * blocks.
    blocks : int
        How many were drawn: fewer than asked for, if many draws were kept.
    thinning : float
        For the next block.
    """
    count, early, half, room = len(weights), len(spans), loadings.shape[2], BLOCK + 4 * KEPT * len(picks) + 8
    late, panels, stop = count - early, len(late_loadings) // (2 * half), 0
    for form in range(early):
        stop = max(stop, spans[form, 1])
    values, kept_weights, halves = np.empty((count + 2, room)), np.empty(room), np.empty((room, 2), np.int64)
    z, squares = table(2 * half, normals), table(2, normals)  # each half's coordinates, and their length
    u, late_u = table(2 * stop, normals), table(2 * panels * LANES, normals)  # the columns' products with z
    own, q, work = table(2 * early, normals), table(2 * early, normals), table(2, normals)
    # The tilted vector x and the standard one z have scale * rho = |z|^2 + 2 * (the forms in the exponent).
    tilt_rho, tilt_one = rows[0, count], rows[0, count + 1]
    scale, kept = dof - 2 * tilt_rho, 0
    for block in range(len(picks)):
        for part in range(2):
            for lane in range(LANES):
                squares[part, lane] = other_squares[block, part, lane]
            for c in range((picks.shape[1] - part) // 2):
                normal = load(normals, picks[block, 2 * c + part])
                if c < half:
                    store(z, part * half + c, normal)
                store(squares, part, load(squares, part) + normal * normal)
            for column in range(stop):
                product = filled(z, 0)
                for c in range(half):
                    product += loadings[part, column, c] * load(z, part * half + c)
                store(u, part * stop + column, product)
            for form in range(early):
                product = filled(z, 0)
                for column in range(spans[form, 0], spans[form, 1]):
                    vector = load(u, part * stop + column)
                    product += weights[form, column] * vector * vector
                store(own, part * early + form, product)
            for panel in range(panels):
                for lane in range(LANES):
                    product = filled(z, 0)
                    for c in range(half):
                        product += z[part * half + c, lane] * load(
                            late_loadings, (2 * panel + part) * half + c
                        )
                    store(late_u, (2 * panel + part) * LANES + lane, product)

        before = kept
        for a in range(LANES):  # this a with every b at once: q holds the forms of a + b, then of a - b
            for form in range(early):
                cross = filled(z, 0)
                for column in range(np.uint64(spans[form, 0]), np.uint64(spans[form, 1])):
                    cross += weights[form, column] * u[column, a] * load(u, np.uint64(stop) + column)
                both = own[form, a] + load(own, early + form)
                store(q, form, both + 2 * cross)
                store(q, early + form, both - 2 * cross)
            for minus in range(2):
                tilted = boundary = filled(z, 0)
                for form in range(early):
                    if rows[0, form] != 0:
                        tilted += rows[0, form] * load(q, minus * early + form)
                    if rows[1, form] != 0:
                        boundary += rows[1, form] * load(q, minus * early + form)
                rho = (squares[0, a] + load(squares, 1) + 2 * tilted) * (1 / scale)
                boundary += rows[1, count] * rho + rows[1, count + 1]
                excess = max(tilted + tilt_rho * rho + tilt_one - PUSH * min(boundary, 0), 0)
                cost = min(max(excess - thinning, 0), HIGHEST_COST)
                store(work, 0, tilted)
                store(work, 1, cost)

                # A draw is kept if its least margin, in the thinning and in the comparisons, is not negative.
                margin = load(exponentials, picks[block, -1] + (2 * a + minus) * LANES) - cost
                lowest_winner = filled(z, np.inf)
                for step in range(len(steps)):
                    form, role, score = steps[step, 0], steps[step, 1], filled(z, 0)
                    if role != END and form >= 0:
                        score = load(q, minus * early + form) + offsets[form, 0] * rho + offsets[form, 1]
                    if role == LOSER:
                        margin = min(margin, lowest_winner - score)
                    else:
                        lowest_winner = min(lowest_winner, score) if role == WINNER else filled(z, np.inf)

                bits = not_negative(margin)
                while bits:
                    b, bits = lowest_bit(bits), bits & (bits - 1)
                    standard, exponent = 0.0 + squares[0, a] + squares[1, b], 0.0 + work[0, b]
                    length = (standard + 2 * exponent) / scale
                    unit = 1.0 if known else 1 / length
                    for form in range(early):
                        values[form, kept] = unit * q[minus * early + form, b]
                    for form in range(late):
                        product = filled(z, 0)
                        for panel in range(panels):
                            vector = load(late_u, 2 * panel * LANES + a)
                            vector += (1 - 2 * minus) * load(late_u, (2 * panel + 1) * LANES + b)
                            product += vector * vector * load(late_weights, panel * late + form)
                        values[early + form, kept] = unit * total(product)
                    values[count, kept], values[count + 1, kept] = unit * length, 1
                    # This is `tilt.log_ratio`, in terms that do not cancel.
                    log_ratio = (
                        -exponent - tilt_rho * length if known else dof / 2 * math.log(standard * unit / dof)
                    )
                    # Draws far outside the tilt's own tail count for nothing, but must not overflow.
                    kept_weights[kept] = math.exp(min(log_ratio - tilt_one + work[1, b], 100.0))
                    halves[kept, 0], halves[kept, 1] = 2 * block * LANES + a, (2 * block + 1) * LANES + b
                    kept += 1
        thinning = min(thinning + 0.7 * math.log(KEPT / (kept - before + 1)), 30.0)
        if kept + BLOCK > room:
            break
    return values[:, :kept], kept_weights[:kept], halves[:kept], block + 1, thinning
