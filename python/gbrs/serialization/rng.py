"""Converts the generator's position after each round to and from JSON values.

A position is a seed and the number of outputs since seeding. Most models consume the same number
of outputs in every round, so a file stores runs of equal rounds, each as the list
`[seed, draws_per_round, round_count]`. The seed is null for rounds whose position is unknown.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from gbrs.serialization.errors import check_valid

type RngPosition = tuple[int, int]

# Restoring a position takes time proportional to its number of outputs.
_MAX_DRAW_COUNT = 2**44


class RngRun(NamedTuple):
    """Consecutive rounds that have one seed, and consume the same number of outputs."""

    seed: int | None
    draw_count: int
    """The number of outputs before the first of the rounds."""
    draws_per_round: int
    """Can be negative in a slice that reorders the rounds."""
    round_count: int


def serialize_rng_positions(positions: Iterable[RngPosition | None]) -> list[list[int | None]]:
    """Return the runs of `positions`. The number of outputs restarts when the seed changes."""
    increments = []
    previous_seed = None
    previous_count = 0
    for position in positions:
        seed, draw_count = position or (None, 0)
        increments.append((seed, draw_count - (previous_count if seed == previous_seed else 0)))
        previous_seed = seed
        previous_count = draw_count
    return [[*increment, len(list(run))] for increment, run in groupby(increments)]


def parse_rng_runs(entries: list[Any], total_round_count: int) -> list[RngRun]:
    """Validate and return the runs that `serialize_rng_positions` wrote for this many rounds."""
    runs: list[RngRun] = []
    draw_count = 0
    for seed, draws_per_round, round_count in entries:
        check_valid(
            seed is None or (type(seed) is int and 0 <= seed < 2**32), f"{seed!r} is not a seed"
        )
        check_valid(
            type(draws_per_round) is int and type(round_count) is int and round_count > 0,
            "a run of the random number generator is invalid",
        )
        if runs and runs[-1].seed != seed:
            draw_count = 0
        runs.append(RngRun(seed, draw_count, draws_per_round, round_count))
        draw_count += draws_per_round * round_count
        check_valid(
            0 <= draw_count <= _MAX_DRAW_COUNT,
            "a position of the random number generator is out of range",
        )
    check_valid(
        sum(run.round_count for run in runs) == total_round_count,
        f"the random number generator does not have {total_round_count} positions",
    )
    return runs


def expand_rng_runs(runs: Iterable[RngRun]) -> list[RngPosition | None]:
    """Return each round's position. The caller must have checked the total number of rounds."""
    return [
        None if run.seed is None else (run.seed, run.draw_count + index * run.draws_per_round)
        for run in runs
        for index in range(1, run.round_count + 1)
    ]
