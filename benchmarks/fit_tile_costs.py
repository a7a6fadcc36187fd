#!/usr/bin/env python3
"""Fits the GPU planner's cost model to the JSON of gemm_sweep, and prints the constants of
src/cuda/product/cost.cpp. `predict` mirrors `estimate` there. It needs NumPy and SciPy."""

import re
from math import ceil
from typing import Any

import numpy as np
from cost_fit import GROUP, Model, Sample, fit_and_print

CHAIN = 256
PLAN = re.compile(
    r"(?P<m>\d+) x (?P<n>\d+) x (?P<k>\d+): tiles of (?P<rows>\d+)x(?P<columns>\d+)(?P<way>\S*), "
    r"fetching (?P<a>\w+) and (?P<b>\w+) (?P<depth>\d+) terms deep, (?P<slots>\d+) a multiprocessor"
)
SHARED = {
    "launch": 1000.0,
    "handover": 1.0,
    "traffic": 0.1,
    "finish": 1500.0,
    "finish_part": 20.0,
    "finish_float": 0.1,
}
TILE_GUESS = (10.0, 10.0, 500.0, 500.0)


def read_sample(row: dict[str, Any], multiprocessors: int) -> Sample | None:
    if row["note"].startswith(("cuda.planned", "cuda.matvec")):
        return None
    plan = PLAN.search(row["note"])
    assert plan is not None, row["note"]
    m, n, k, rows, columns, depth, slots = (
        int(plan[field]) for field in ("m", "n", "k", "rows", "columns", "depth", "slots")
    )
    if row["note"].endswith("transposed"):
        m, n = n, m
    length = min(k, CHAIN if ".chains" in plan["way"] else GROUP)
    splits = ".chains" in plan["way"] or ".groups" in plan["way"]
    parts, launches = (ceil(k / length), 1) if splits else (1, ceil(k / length))
    terms = ceil((length if splits else k) / depth) * depth
    tiles = ceil(m / rows) * ceil(n / columns) / multiprocessors
    last_share = k / length - (parts - 1) if splits else 1
    if balanced := ".balanced" in plan["way"]:
        blocks = tiles * (parts - 1 + last_share)
        rounds = blocks / max(1, min(slots, int(blocks)))
    else:
        whole = ceil(tiles * (parts - 1))
        blocks = whole + last_share * (ceil(tiles * parts) - whole)
        rounds = ceil(blocks / slots)
    outputs = m * n / multiprocessors
    floats = (m + n) * k / multiprocessors + outputs * (parts + 2 * (launches - 1))
    finishes = [1, parts, parts * outputs] if splits else [0, 0, 0]
    return Sample(
        row["name"],
        f"{rows}, {columns}, {{{plan['a']}, {plan['b']}}}",
        1000 * row["dlops_us"],
        [terms, rounds, blocks, launches, balanced, floats, *finishes],
    )


def predict(shared: np.ndarray, tiles: np.ndarray, features: np.ndarray) -> np.ndarray:
    launch, handover, traffic, *finish = shared
    round_term, block_term, per_round, per_block = tiles.T
    terms, rounds, blocks, launches, balanced, floats = features[:, :6].T
    starts = (rounds * per_round + blocks * per_block) * (1 + balanced * handover / rounds)
    computing = terms * (rounds * round_term + blocks * block_term) + launches * starts
    busy = np.cbrt(computing**3 + (floats * traffic) ** 3)
    return np.asarray(launches * launch + busy + features[:, 6:] @ finish)


if __name__ == "__main__":
    fit_and_print(__doc__, Model(SHARED, TILE_GUESS, read_sample, predict))
