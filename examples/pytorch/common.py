"""The flags and the training loop that the PyTorch examples share."""

import argparse
import contextlib
from collections.abc import Callable

import torch
from torch import Tensor, nn

import dlops.torch


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    best = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=best, help="where to train")
    parser.add_argument("--steps", type=positive, default=100, help="training steps")
    parser.add_argument("--seed", type=int, default=0, help="of the weights, data and dropout")
    parser.add_argument("--threads", type=positive, help="CPU threads; by default PyTorch's")
    parser.add_argument("--audit", action="store_true", help="fail on an op outside the guarantee")
    return parser


def start(parser: argparse.ArgumentParser) -> argparse.Namespace:
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: PyTorch finds no GPU")
    if options.threads is not None:
        torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    return options


def train(
    options: argparse.Namespace,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    step: Callable[[int], Tensor],
    *,
    prints: bool = True,
) -> None:
    """`step(index)` takes one training step and returns its loss."""
    for index in range(options.steps):
        with dlops.torch.audit(strict=True) if options.audit else contextlib.nullcontext():
            loss = step(index)
        if prints and (index % 20 == 0 or index == options.steps - 1):
            print(f"step {index + 1}: loss {loss.item():.4f}", flush=True)
    if prints:
        print(f"checksum: {dlops.torch.checksum(model, optimizer):016x}")
