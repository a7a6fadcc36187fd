"""Fits a planner's cost model to the JSON of gemm_sweep."""

import argparse
import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

GROUP = 4096


@dataclass
class Sample:
    product: str
    kernel: str
    nanoseconds: float
    features: list[float]


@dataclass
class Model:
    shared: dict[str, float]  # first guesses, as is the next
    tile: tuple[float, ...]
    read_sample: Callable[[dict[str, Any], int], Sample | None]
    predict: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    common: tuple[str, ...] = ()  # constants for what all kernels take alike, so no planner needs
    struct: str = "TileCost"


def fit_and_print(description: str | None, model: Model) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sweeps", type=Path, nargs="+")
    parser.add_argument("--multiprocessors", type=int, required=True, help="of the swept GPU")
    flags = parser.parse_args()
    samples = [
        sample
        for path in flags.sweeps
        for row in json.loads(path.read_text())["rows"]
        if (sample := model.read_sample(row, flags.multiprocessors))
    ]
    by_product = defaultdict(list)
    for index, sample in enumerate(samples):
        by_product[sample.product].append(index)
    names = list(dict.fromkeys(sample.kernel for sample in samples))
    kernels = np.array([names.index(sample.kernel) for sample in samples])
    features = np.array([sample.features for sample in samples], dtype=float)
    times = np.array([sample.nanoseconds for sample in samples])
    # What matters is the order among the kernels that come close to winning.
    weights = np.array([times[by_product[s.product]].min() / s.nanoseconds for s in samples]) ** 1.5
    guess = np.array([*model.shared.values(), *model.tile * len(names)])

    def predict(constants: np.ndarray) -> np.ndarray:
        shared, tiles = np.split(constants, [len(model.shared)])
        return model.predict(shared, tiles.reshape(len(names), -1)[kernels], features)

    def residuals(scales: np.ndarray) -> np.ndarray:
        errors = np.log(predict(guess * np.exp(scales)) / times)
        # An error that all of a product's kernels share changes no choice.
        for indices in by_product.values():
            errors[indices] -= 0.7 * np.average(errors[indices], weights=weights[indices] ** 2)
        return np.concatenate([weights * errors, 0.002 * scales])

    fit = least_squares(residuals, np.zeros(len(guess)), loss="soft_l1", f_scale=0.05, max_nfev=40)
    constants = guess * np.exp(fit.x)
    for name, value in zip(model.shared, constants, strict=False):
        if name not in model.common:
            print(f"constexpr double {name} = {value:.4g};")
    tile_costs = constants[len(model.shared) :].reshape(len(names), -1)
    for name, cost in zip(names, tile_costs, strict=True):
        print(f"{model.struct}{{{name}, {', '.join(f'{value:.4g}' for value in cost)}}},")

    predicted = predict(constants)
    losses = {
        product: times[indices][predicted[indices].argmin()] / times[indices].min()
        for product, indices in by_product.items()
    }
    print(f"// The choice takes {statistics.geometric_mean(losses.values()):.3f} times the best.")
    for product in sorted(losses, key=lambda name: -losses[name])[:8]:
        print(f"// {product}: {losses[product]:.2f}")
