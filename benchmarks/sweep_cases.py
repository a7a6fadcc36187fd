"""A random problem for each op, and PyTorch's ways to solve it."""

import ctypes
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from embedding_versus_torch import BAG_MODES, SPREADS, Lookup
from side_by_side import Bridge, Work, require_close
from torch import Tensor, nn
from torch.nn import functional

import dlops.torch


@dataclass
class Case:
    op: str
    name: str
    ours: Work
    theirs: dict[str, Work]


class Draws(random.Random):
    """Sizes, as many in each octave. Half of the seeds give multiples of 8, and a third bf16."""

    def prepare(self, bridge: Bridge, least_elements: int, most_elements: int) -> None:
        self.bind = bridge.bind
        self.is_round = self.random() < 1 / 2
        self.dtype = torch.bfloat16 if self.random() < 1 / 3 else torch.float32
        self.elements = self.size(least_elements, most_elements)

    def size(self, least: int, most: int) -> int:
        drawn = int(least * math.pow((most + 1) / least, self.random()))
        return drawn // 8 * 8 if self.is_round and drawn > 8 else drawn

    def matrix(self, least_columns: int = 1, most_columns: int = 1 << 17) -> tuple[int, int]:
        columns = self.size(least_columns, min(most_columns, self.elements))
        return self.elements // columns, columns

    def tensor(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype)

    def case(self, op: str, words: Sequence[object], ours: Work, **theirs: Work) -> Case:
        dtype = ["bf16"] * (self.dtype == torch.bfloat16)
        return Case(op, " ".join(map(str, [*words, *dtype])), ours, theirs)


def sizes(*numbers: int) -> str:
    return ",".join(map(str, numbers))


def passes(
    draws: Draws,
    op: str,
    words: Sequence[object],
    call: Callable[[Any], Tensor],
    leaves: list[Tensor],
    stock: Any = functional,
) -> tuple[Case, Case]:
    """`call(module)` runs the op from dlops.torch or from `stock`."""
    for leaf in leaves:
        leaf.requires_grad_()
    ours, theirs = partial(call, dlops.torch), partial(call, stock)
    our_y, their_y = ours(), theirs()
    backward = partial(
        torch.autograd.grad, inputs=leaves, grad_outputs=torch.rand_like(our_y), retain_graph=True
    )
    our_backward, their_backward = partial(backward, our_y), partial(backward, their_y)
    if draws.dtype == torch.float32:  # some of PyTorch's long sums lose every digit in bf16
        for found, wanted in zip(
            (our_y, *our_backward()), (their_y, *their_backward()), strict=True
        ):
            require_close((op, *words), found.detach(), wanted.detach(), slack=100)
    return (
        draws.case(f"{op} forward", words, ours, stock=theirs),
        draws.case(f"{op} backward", words, our_backward, stock=their_backward),
    )


def activation(draws: Draws) -> Iterator[Case]:
    x, kind = draws.tensor(*draws.matrix()), draws.choice(("tanh", "sigmoid", "gelu"))
    words = [kind, sizes(*x.shape)]
    yield from passes(draws, "activation", words, lambda of: getattr(of, kind)(x), [x])


def log_softmax(draws: Draws) -> Iterator[Case]:
    x, dim = draws.tensor(*draws.matrix(2)), draws.choice((0, 1, 1, 1))
    words = [sizes(*x.shape), "dim", dim]
    yield from passes(draws, "log_softmax", words, lambda of: of.log_softmax(x, dim), [x])


def sums(draws: Draws) -> Iterator[Case]:
    x, dim = draws.tensor(*draws.matrix()).abs(), draws.choice((0, 0, 1, 1, None))
    words = [sizes(*x.shape), "dim", dim]
    yield passes(draws, "sum", words, lambda of: of.sum(x, dim), [x], torch)[0]


def class_loss(name: str, draws: Draws) -> Iterator[Case]:
    x = draws.tensor(*draws.matrix(2))
    target = torch.randint(x.size(1), x.shape[:1])
    yield from passes(draws, name, [sizes(*x.shape)], lambda of: getattr(of, name)(x, target), [x])


def element_loss(name: str, draws: Draws) -> Iterator[Case]:
    x = draws.tensor(*draws.matrix())
    target = torch.rand_like(x)
    yield from passes(draws, name, [sizes(*x.shape)], lambda of: getattr(of, name)(x, target), [x])


def dropout(draws: Draws) -> Iterator[Case]:
    x = draws.tensor(*draws.matrix())
    ours = draws.bind("dropout", x, torch.empty_like(x), ctypes.c_double(0.25))
    yield draws.case("dropout", [sizes(*x.shape)], ours, stock=partial(functional.dropout, x, 0.25))


def fills(draws: Draws) -> Iterator[Case]:
    x, generator = draws.tensor(*draws.matrix()), torch.Generator()
    words = [sizes(*x.shape)]
    for name in ("uniform_", "normal_"):
        ours: Work = partial(getattr(dlops.torch.init, name), x, generator=generator)
        yield draws.case(name, words, ours, stock=getattr(x, name))
    ours = draws.bind("fill", x, ctypes.c_double(1))
    yield draws.case("fill", words, ours, stock=partial(x.fill_, 1))
    ours = draws.bind("checksum", x, torch.zeros(1, dtype=torch.int64))
    yield draws.case("checksum", words, ours, sum=x.sum)


def copy(draws: Draws) -> Iterator[Case]:
    rows, columns = draws.matrix()
    kind = draws.choice(("packed", "transposed", "sliced", "converted"))
    source = draws.tensor(rows, columns + (8 if kind == "sliced" else 0))[:, :columns]
    source = source.T if kind == "transposed" else source
    other = torch.bfloat16 if draws.dtype == torch.float32 else torch.float32
    y = torch.empty(source.shape, dtype=other if kind == "converted" else draws.dtype)
    ours = draws.bind("copy", source, y)
    ours()
    require_close("copy", y, source.to(y.dtype))
    yield draws.case("copy", [sizes(rows, columns), kind], ours, stock=partial(y.copy_, source))


def updates(draws: Draws) -> Iterator[Case]:
    count = draws.size(1, 200)
    shares = [draws.size(1, 10_000) for _ in range(count)]
    lengths = [max(1, draws.elements * share // sum(shares)) for share in shares]
    weights = [torch.randn(length) for length in lengths]
    draws.dtype = torch.float32  # PyTorch would keep its state in bf16
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    words = [sum(lengths), "in", count]
    on_gpu = weights[0].is_cuda
    for name, options, stock_options in (
        ("SGD", {"momentum": 0.9}, {"fused": True}),
        ("AdamW", {}, {"fused": True, "capturable": on_gpu}),
        ("Adagrad", {}, {"foreach" if on_gpu else "fused": True}),
    ):
        ours = getattr(dlops.torch.optim, name)(weights, **options)
        with torch.device("cpu"):  # where PyTorch expects its counters
            theirs = getattr(torch.optim, name)(weights, **options, **stock_options)
        yield draws.case(name, words, ours.step, stock=theirs.step)
    clip = partial(dlops.torch.clip_grad_norm_, weights, 1.0)
    stock = partial(nn.utils.clip_grad_norm_, weights, 1.0, foreach=True)
    yield draws.case("clip_grad_norm_", words, clip, stock=stock)


def bmm(draws: Draws) -> Iterator[Case]:
    m, n, k = (draws.size(1, 1024) for _ in range(3))
    batch = max(2, min(draws.elements // (m * k + k * n + m * n), 1 << 16))
    a, b = draws.tensor(batch, m, k), draws.tensor(batch, k, n)
    words = [sizes(batch, m, n, k)]
    yield from passes(draws, "bmm", words, lambda of: of.bmm(a, b), [a, b], torch)


def linear(draws: Draws) -> Iterator[Case]:
    m, n, k = 1, 1, 1
    while not 1 << 22 <= m * n * k <= 1 << 30:
        m, n, k = (draws.size(1, 16384) for _ in range(3))
    leaves = [draws.tensor(m, k), draws.tensor(n, k), draws.tensor(n)]
    yield from passes(draws, "linear", [sizes(m, n, k)], lambda of: of.linear(*leaves), leaves)


def lstm(draws: Draws) -> Iterator[Case]:
    steps, batch, hidden = 1, 1, 1
    while not 1 << 19 <= steps * batch * hidden * hidden <= 1 << 26:
        steps, batch, hidden = draws.size(1, 256), draws.size(1, 1024), draws.size(16, 1024)
    stock = nn.LSTM(hidden, hidden, bidirectional=draws.random() < 1 / 4, dtype=draws.dtype)
    ours = dlops.torch.LSTM(hidden, hidden, bidirectional=stock.bidirectional, dtype=draws.dtype)
    for name, weight in stock.named_parameters():
        setattr(ours, name, weight)
    x = draws.tensor(steps, batch, hidden)
    words = [sizes(steps, batch, hidden), *["bidirectional"] * stock.bidirectional]
    leaves = [x, *stock.parameters()]
    yield from passes(
        draws, "lstm", words, lambda of: (stock if of is functional else ours)(x)[0], leaves
    )


def lookup_of(draws: Draws) -> Lookup:
    count, width = draws.matrix(most_columns=4096)
    rows = draws.size(2, min(4_000_000, (1 << 25) // width))
    return Lookup(rows, width, count, draws.choice(SPREADS))


def embedding(draws: Draws) -> Iterator[Case]:
    lookup = lookup_of(draws)
    ids, weight = lookup.ids(), draws.tensor(lookup.rows, lookup.width)
    forward, backward = passes(
        draws, "embedding", [lookup], lambda of: of.embedding(ids, weight), [weight]
    )
    if draws.dtype == torch.float32:  # in bf16 the atomics would round after every term
        grad_y, gradient = draws.tensor(lookup.count, lookup.width), torch.empty_like(weight)
        backward.theirs["index_add_"] = lambda: gradient.zero_().index_add_(0, ids, grad_y)
    yield from (forward, backward)
    ours, stock = (
        partial(of.embedding, ids, weight.detach(), max_norm=1.0)
        for of in (dlops.torch, functional)
    )
    yield draws.case("embedding with max_norm", [lookup], ours, stock=stock)


def embedding_bag(draws: Draws) -> Iterator[Case]:
    lookup, mode = lookup_of(draws), draws.choice(BAG_MODES)
    if mode == "max":
        draws.dtype = torch.float32  # PyTorch has no backward in bf16
    length = draws.size(1, min(1024, lookup.count))
    ids, offsets = lookup.ids(), torch.arange(0, lookup.count, length)
    weight = draws.tensor(lookup.rows, lookup.width)
    words = [lookup, mode, "of", length]
    yield from passes(
        draws,
        "embedding_bag",
        words,
        lambda of: of.embedding_bag(ids, weight, offsets, mode=mode),
        [weight],
    )


FAMILIES: dict[str, Callable[[Draws], Iterator[Case]]] = {
    "activation": activation,
    "log_softmax": log_softmax,
    "sum": sums,
    "cross_entropy": partial(class_loss, "cross_entropy"),
    "nll_loss": partial(class_loss, "nll_loss"),
    "mse_loss": partial(element_loss, "mse_loss"),
    "bce": partial(element_loss, "binary_cross_entropy_with_logits"),
    "dropout": dropout,
    "fills": fills,
    "copy": copy,
    "updates": updates,
    "bmm": bmm,
    "linear": linear,
    "lstm": lstm,
    "embedding": embedding,
    "embedding_bag": embedding_bag,
}
