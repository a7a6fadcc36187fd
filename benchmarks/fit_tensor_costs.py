#!/usr/bin/env python3
"""Fits the tensor-core planner's cost model to the JSON of `gemm_sweep --dtype bf16`, and prints
the constants of src/cuda/product/tensor/plan.cpp. `predict` mirrors `nanoseconds` there. It needs
NumPy and SciPy."""

import re
from math import ceil
from typing import Any

import numpy as np
from cost_fit import GROUP, Model, Sample, fit_and_print

STEP = 64
PLAN = re.compile(
    r"cuda\.(?P<instruction>w?g?mma)\.(?P<rows>\d+)x(?P<columns>\d+)(?P<splits>\.groups)? "
    r"(?P<m>\d+) x (?P<n>\d+) x (?P<k>\d+)"
)


def read_sample(row: dict[str, Any], multiprocessors: int) -> Sample | None:
    plan = PLAN.match(row["note"])
    if plan is None:
        return None
    m, n, k, rows, columns = (int(plan[field]) for field in ("m", "n", "k", "rows", "columns"))
    length = GROUP if plan["splits"] else k
    parts = ceil(k / length)
    tiles = ceil(m / rows) * ceil(n / columns) / multiprocessors
    whole, units = ceil(tiles * (parts - 1)), ceil(tiles * parts)
    longest = ceil(length / STEP)
    steps = whole * longest + (units - whole) * ceil((k - (parts - 1) * length) / STEP)
    loads = tiles * ceil(k / STEP) * (min(rows, m) + min(columns, n))
    outputs = m * n / multiprocessors
    finishes = [1, parts * outputs] if plan["splits"] else [0, 0]
    loose = n % 8 != 0 and not plan["splits"]
    return Sample(
        row["name"],
        f"Instruction::{plan['instruction']}, {rows}, {columns}",
        1000 * row["dlops_us"],
        [longest, steps, units, loose, loads, (m + n) * k / multiprocessors, *finishes],
    )


def predict(shared: np.ndarray, tiles: np.ndarray, features: np.ndarray) -> np.ndarray:
    load, operand, *finish = shared
    start, latency, step, unit, loose_unit = tiles.T
    longest, steps, units, loose, loads, operands = features[:, :6].T
    computing = longest * latency + steps * step + units * np.where(loose, loose_unit, unit)
    busy = np.cbrt(computing**3 + (loads * load) ** 3)
    return np.asarray(start + busy + operands * operand + features[:, 6:] @ finish)


if __name__ == "__main__":
    constants = {"load": 1.0, "operand": 0.05, "finish": 1500.0, "finish_float": 0.2}
    tile = (1500.0, 30.0, 150.0, 500.0, 1500.0)
    fit_and_print(__doc__, Model(constants, tile, read_sample, predict, common=("operand",)))
