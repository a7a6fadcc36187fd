#!/usr/bin/env python3
"""Fits the tensor-core planner's cost model to the JSON of `gemm_sweep --dtype bf16`, and prints
the constants of src/cuda/product/tensor/cost.cpp. `predict` mirrors `nanoseconds` there. It needs
NumPy and SciPy."""

import re
from math import ceil
from typing import Any

import numpy as np
from cost_fit import GROUP, Model, Sample, fit_and_print

STEP = 64
PLAN = re.compile(
    r"cuda\.(?P<instruction>\w+)\.(?P<rows>\d+)x(?P<columns>\d+)(?P<splits>\.groups)? "
    r"\d+ x \d+ x (?P<k>\d+)"
)
FEED = re.compile(
    r"(?P<rows>\d+) rows (?P<place>copied|in place) along (?P<along>\w+), (?P<lines>\S+) lines a "
    r"step \((?P<straddling>\S+) straddling, (?P<crowded>\S+) crowded"
)


def read_sample(row: dict[str, Any], multiprocessors: int) -> Sample | None:
    plan, feeds = PLAN.match(row["note"]), list(FEED.finditer(row["note"]))
    if plan is None or not feeds or plan["instruction"] == "direct":  # a rule chooses that
        return None
    k, rows, columns = (int(plan[field]) for field in ("k", "rows", "columns"))
    m, n = (int(feed["rows"]) for feed in feeds)
    length = GROUP if plan["splits"] else k
    parts = ceil(k / length)
    tiles = ceil(m / rows) * ceil(n / columns) / multiprocessors
    whole, units = ceil(tiles * (parts - 1)), ceil(tiles * parts)
    longest = ceil(length / STEP)
    steps = whole * longest + (units - whole) * ceil((k - (parts - 1) * length) / STEP)
    loads = tiles * ceil(k / STEP) * (min(rows, m) + min(columns, n))
    loose = n % 8 != 0 and not plan["splits"]
    busy = min(tiles * parts, 1) * multiprocessors
    lines = [
        sum(float(feed["lines"]) for feed in feeds if feed["along"] == "terms"),
        sum(float(feed["lines"]) for feed in feeds if feed["along"] == "rows"),
        sum(float(feed["straddling"]) for feed in feeds),
        sum(float(feed["crowded"]) for feed in feeds) * busy,
    ]
    copied = sum(int(feed["rows"]) for feed in feeds if feed["place"] == "copied")
    added = [
        (m + n) * k / multiprocessors,
        *([1, parts * m * n / multiprocessors] if plan["splits"] else [0, 0]),
        copied > 0,
        copied * k / multiprocessors,
    ]
    return Sample(
        row["name"],
        f"Instruction::{plan['instruction']}, {rows}, {columns}",
        1000 * row["dlops_us"],
        [longest, steps, units, loose, loads, *(steps * count for count in lines), *added],
    )


def predict(shared: np.ndarray, tiles: np.ndarray, features: np.ndarray) -> np.ndarray:
    start, latency, step, unit, loose_unit = tiles[:, :5].T
    longest, steps, units, loose, loads = features[:, :5].T
    computing = longest * latency + steps * step + units * np.where(loose, loose_unit, unit)
    fetching = (features[:, 5:9] * tiles[:, 5:]).sum(axis=1)
    busy = np.cbrt(computing**3 + fetching**3 + (loads * shared[0]) ** 3)
    return np.asarray(start + busy + features[:, 9:] @ shared[1:])


if __name__ == "__main__":
    constants = {
        "load": 1.0,
        "operand": 0.05,
        "finishing": 1500.0,
        "finishing_float": 0.2,
        "copying": 1500.0,
        "copying_factor": 0.15,
    }
    tile = (1500.0, 30.0, 150.0, 500.0, 1500.0, 0.7, 0.7, 1.0, 0.02)
    model = Model(constants, tile, read_sample, predict, common=("operand",), struct="TileTimes")
    fit_and_print(__doc__, model)
