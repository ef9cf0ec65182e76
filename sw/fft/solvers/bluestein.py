"""Bluestein's algorithm: a DFT of any length as a circular convolution with a chirp.

With c[j] = exp(-i pi j^2 / n), X[k] is c[k] times the convolution of xc with conj(c). The chirp and
its spectrum are constant tables, like twiddles.
"""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nsmallest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.sw.fft.codelets.local import compute_roots
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.factorization import estimate_cycles_per_point
from godsont.sw.fft.plan import Plan, Planner
from godsont.sw.fft.problem import DftProblem, Kind, Weights

_LENGTHS_TRIED = 2


def list_fast_lengths(minimum: int, radices: tuple[int, ...], count: int) -> list[int]:
    """Return the ``count`` lengths of at least ``minimum`` whose transforms are cheapest."""
    lengths = [1]
    for prime in {2, 3, 5, 7} & set(radices):
        for length in lengths:  # The list grows as it is read.
            if length * prime < 2 * minimum:
                lengths.append(length * prime)
    candidates = [length for length in lengths if length >= minimum]
    return nsmallest(
        count, candidates, key=lambda n: n * (1 + estimate_cycles_per_point(n, radices))
    )


def solve_bluestein(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans for a complex 1-D problem whose length has a factor that is no radix."""
    length, inverse = problem.length, problem.inverse
    if len(problem.axes) > 1 or problem.kind is not Kind.C2C or planner.is_smooth(length):
        return
    if any(weights and weights.kind is Factor.PAIR for weights in (*problem.pre, *problem.post)):
        return

    def compute_chirp() -> NDArray[np.complex128]:
        """Return the chirp: the roots of order ``2 * length`` at the squares of the indices."""
        return compute_roots(2 * length, np.arange(length) ** 2, inverse)

    def multiply_by_chirp(weights: Weights | None) -> tuple[Weights]:
        """Return, as a 1-tuple, the chirp multiplied by ``weights`` if they are given."""

        def compute_product() -> NDArray[Any]:
            """Return the chirp, multiplied by the values of ``weights`` if they are given."""
            return compute_chirp() * weights.compute() if weights else compute_chirp()

        return (Weights(("chirp", length, inverse, weights), Factor.FULL, compute_product),)

    input_length, output_length = problem.input_length or length, problem.output_length or length
    for size in list_fast_lengths(
        input_length + output_length - 1, planner.radices, _LENGTHS_TRIED
    ):

        def compute_filter(size: int = size) -> NDArray[Any]:
            """Return the ``size``-point spectrum of the conjugate chirp, divided by ``size``."""
            lags, response = np.arange(1 - input_length, output_length), np.zeros(size, complex)
            response[lags] = compute_chirp()[np.abs(lags)].conj()
            return np.fft.fft(response) / size

        name = "chirp spectrum", length, inverse, input_length, output_length, size
        convolution = replace(
            problem,
            shape=(*problem.shape[:-1], size),
            inverse=False,
            pre=multiply_by_chirp(*problem.pre),
            post=multiply_by_chirp(*problem.post),
            input_length=input_length,
            output_length=output_length,
            filter=Weights(name, Factor.FULL, compute_filter),
        )
        for plan in planner.solve(convolution):
            yield plan._replace(description=f"Bluestein over {size} points: {plan.description}")
