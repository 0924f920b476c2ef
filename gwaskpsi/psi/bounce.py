"""Exact Hamiltonian moves of standard normal vectors within quadratic constraints.

The path z cos t + v sin t keeps the normal law, and along it each form is a quadratic in tan t, so the time
to each wall has a closed form (Pakman and Paninski 2014). The velocity is reflected there. A path crosses
a thin event in a few dozen bounces, where a random walk needs thousands of steps.
"""

import math

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats

MOST_BOUNCES = 5000  # a path with more is refused
BATCH = 96  # particles that bounce in step, so that one matrix product serves them all


@compiled
def bounce(
    z: Floats, velocities: Floats, times: Floats, matrices: Floats, walls: Floats, max_steps: float
) -> int:
    """Move each particle along its path, reflecting it off the constraints.

    Parameters
    ----------
    z : (particles, d) array
        Standard normal vectors within the constraints. They are moved in place.
    velocities : (particles, d) array
        Standard normal.
    times : (particles,) array
        How long each moves: below pi / 2.
    matrices : (d, forms * d) array
        Each form's matrix A. The last is the identity, for z'z.
    walls : (constraints, forms + 1) array
        Rows over those forms and 1, none of which may become negative.
    max_steps : float
        The move is aborted, leaving `z` invalid, once the step count exceeds this.

    Returns
    -------
    int
        The step count: the segments between reflections, summed over the particles' paths.
    """
    size, count, real = z.shape[1], walls.shape[1] - 1, matrices.dtype
    # Each slot holds Az and Av for every form. As the last A is the identity, it holds z and v too.
    az, av = np.zeros((BATCH, count * size), real), np.zeros((BATCH, count * size), real)
    kicks, pushed = np.zeros((2 * BATCH, size), real), np.zeros((2 * BATCH, count * size), real)
    particles, bounces = np.zeros(BATCH, np.int64), np.zeros(BATCH, np.int64)
    left, fresh = np.zeros(BATCH), np.zeros(BATCH, np.int64)
    products, zero = np.ones((3, count + 1)), real.type(0)
    products[1, count] = 0
    own, busy, waiting = np.uint64((count - 1) * size), 0, 0
    step_count = 0
    while (busy or waiting < len(z)) and step_count <= max_steps:
        rows = busy
        while busy < BATCH and waiting < len(z):
            particles[busy], left[busy], bounces[busy], fresh[busy] = waiting, times[waiting], 0, rows
            for c in range(size):
                kicks[rows, c], kicks[rows + 1, c] = z[waiting, c], velocities[waiting, c]
            busy, waiting, rows = busy + 1, waiting + 1, rows + 2
        np.dot(kicks[:rows], matrices, pushed[:rows])

        step_count += busy
        slots, busy = busy, 0
        for slot in range(slots):
            if bounces[slot]:
                for i in range(count * size):
                    av[slot, i] -= pushed[slot, i]
            else:
                row = fresh[slot]
                for i in range(count * size):
                    az[slot, i], av[slot, i] = pushed[row, i], pushed[row + 1, i]
            for m in range(count):
                at, zz, zv, vv = np.uint64(m * size), zero, zero, zero
                for c in range(np.uint64(size)):
                    zz += az[slot, at + c] * az[slot, own + c]
                    zv += az[slot, at + c] * av[slot, own + c]
                    vv += av[slot, at + c] * av[slot, own + c]
                products[0, m], products[1, m], products[2, m] = zz, zv, vv

            tangent, hit = math.tan(left[slot]), -1
            for wall in range(len(walls)):  # a + 2 b tan t + g tan^2 t, at the root where it falls
                a = b = g = 0.0
                for m in range(count + 1):
                    a += walls[wall, m] * products[0, m]
                    b += walls[wall, m] * products[1, m]
                    g += walls[wall, m] * products[2, m]
                a = max(a, 0.0)
                if b * b > a * g and (b < 0 or g < 0):
                    root = math.sqrt(b * b - a * g)
                    crossing = a / (root - b) if b < 0 else (b + root) / -g
                    if crossing < tangent:
                        tangent, hit = crossing, wall
            cos = real.type(1 / math.sqrt(1 + tangent * tangent))
            sin = real.type(tangent / math.sqrt(1 + tangent * tangent))
            for i in range(count * size):
                first, second = az[slot, i], av[slot, i]
                az[slot, i], av[slot, i] = first * cos + second * sin, second * cos - first * sin
            if hit < 0:
                for c in range(np.uint64(size)):
                    z[particles[slot], c] = az[slot, own + c]
            if hit < 0 or bounces[slot] == MOST_BOUNCES:
                continue

            # The kick that reflects the velocity is along the wall's normal.
            for c in range(size):
                kicks[slot, c] = 0
            for m in range(count):
                factor, at = real.type(walls[hit, m]), np.uint64(m * size)
                for c in range(np.uint64(size if factor else 0)):
                    kicks[slot, c] += factor * az[slot, at + c]
            square = along = zero
            for c in range(np.uint64(size)):
                square += kicks[slot, c] * kicks[slot, c]
                along += kicks[slot, c] * av[slot, own + c]
            factor = (along + along) / square
            for c in range(size):
                kicks[slot, c] *= factor
            left[slot] -= math.atan(tangent)
            bounces[slot] += 1
            busy, fresh[slot] = busy + 1, -1

        # The last slots that go on take the places of those that ended.
        last = slots - 1
        for slot in range(busy):
            if fresh[slot] >= 0:
                while fresh[last] >= 0:
                    last -= 1
                for i in range(count * size):
                    az[slot, i], av[slot, i] = az[last, i], av[last, i]
                for c in range(size):
                    kicks[slot, c] = kicks[last, c]
                particles[slot], left[slot], bounces[slot] = particles[last], left[last], bounces[last]
                last -= 1
            fresh[slot] = 0
    return step_count
