#!/usr/bin/env python3
"""Times the installed package beside stock PyTorch: a language model's step, and functions."""

import copy
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from side_by_side import (
    HERE,
    Row,
    Timer,
    Work,
    common_flags,
    compare,
    cpu_timer,
    replay_timer,
    report,
    require_close,
)
from torch import Tensor, nn

import dlops.torch

sys.path.append(str(HERE.parent / "examples" / "pytorch"))
from word_lm import LEARNING_RATE, MAX_NORM, WordModel

VOCABULARY = 33278


def eager_timer(step: Work, device: str) -> Timer:
    """By the host's clock, since launches are a part of an eager step."""
    if device == "cpu":
        return cpu_timer(step)

    def microseconds(steps: int = 30) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - start) / steps

    microseconds(5)
    return microseconds


def step_of(model: WordModel, words: Tensor, optimizer: torch.optim.SGD, clip: Any) -> Work:
    state = None

    def step() -> None:
        nonlocal state
        optimizer.zero_grad()
        loss, state = model(words, state)
        loss.backward()
        clip(model.parameters(), MAX_NORM)
        optimizer.step()

    return step


def step_rows(device: str, rounds: int) -> Iterator[Row]:
    words = torch.randint(VOCABULARY, (36, 20), device=device)
    stock = WordModel(VOCABULARY, 650)
    nn.init.uniform_(stock.embedding.weight, -0.1, 0.1)
    ours = dlops.torch.convert(copy.deepcopy(stock)).to(device)
    stock.to(device)
    with torch.no_grad():
        require_close("the loss", *(model.eval()(words, None)[0] for model in (ours, stock)))

    optimizer = dlops.torch.optim.SGD(ours.train().parameters(), LEARNING_RATE)
    our_timer = eager_timer(step_of(ours, words, optimizer, dlops.torch.clip_grad_norm_), device)
    stock_optimizers = {
        "foreach SGD": torch.optim.SGD(stock.train().parameters(), LEARNING_RATE, foreach=True),
        "fused SGD": torch.optim.SGD(stock.parameters(), LEARNING_RATE, fused=True),
    }
    precisions = {"fp32": False} | (
        {"TF32 in cuDNN, the default": True} if device == "cuda" else {}
    )
    for name, allows_tf32 in precisions.items():
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=allows_tf32):
            theirs = {
                way: eager_timer(step_of(stock, words, each, nn.utils.clip_grad_norm_), device)
                for way, each in stock_optimizers.items()
            }
            yield compare(name, our_timer, theirs, rounds)


def function_row(
    name: str, shape: tuple[int, ...], second: object, device: str, rounds: int
) -> Row:
    """Forward and backward. `second` is the function's second argument, if it has one."""
    x = torch.randn(shape, device=device, requires_grad=True)
    arguments = (x,) if second is None else (x, second)
    stock = getattr(torch if name in ("sum", "mean") else nn.functional, name)
    upstream = torch.randn_like(stock(*arguments))

    def both_passes(function: Callable[..., Tensor]) -> tuple[Tensor, Tensor]:
        y = function(*arguments)
        return y.detach(), torch.autograd.grad(y, x, upstream)[0]

    ours, theirs = (partial(both_passes, each) for each in (getattr(dlops.torch, name), stock))
    for found, wanted in zip(ours(), theirs(), strict=True):
        require_close(name, found, wanted)
    timer = partial(replay_timer, calls=10, repeats=5) if device == "cuda" else cpu_timer
    title = f"{name[:20]} {','.join(map(str, shape))}"
    title += f" dim {second}" if isinstance(second, int) else ""
    return compare(title, timer(ours), {"": timer(theirs)}, rounds)


def function_rows(device: str, rounds: int) -> Iterator[Row]:
    wide, narrow, square = (700, VOCABULARY), (1 << 18, 10), (4096, 4096)
    cases: list[tuple[str, tuple[int, ...], object]] = [
        ("tanh", square, None),
        ("sigmoid", square, None),
        ("log_softmax", wide, 1),
        ("log_softmax", narrow, 1),
        ("log_softmax", square, 0),
        ("sum", square, None),
        ("sum", square, 0),
        ("mean", square, 1),
        ("mean", narrow, 1),
        ("nll_loss", wide, torch.randint(VOCABULARY, wide[:1], device=device)),
        ("binary_cross_entropy_with_logits", square, torch.rand(square, device=device)),
    ]
    return (function_row(*case, device, rounds) for case in cases)


def main() -> None:
    flags = common_flags(__doc__).parse_args()
    torch.set_num_threads(flags.threads)
    torch.manual_seed(0)
    if flags.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
    tables = {
        "Word-level model's step": step_rows(flags.device, flags.rounds),
        "Forward and backward": function_rows(flags.device, flags.rounds),
    }
    report(flags, tables)


if __name__ == "__main__":
    main()
