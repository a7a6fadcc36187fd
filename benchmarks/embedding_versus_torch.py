#!/usr/bin/env python3
"""Times the embedding ops beside PyTorch, and the sparse forms on a small and a huge table."""

import argparse
import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from side_by_side import (
    Bridge,
    Row,
    Timer,
    Work,
    common_flags,
    compare,
    cpu_timer,
    replay_timer,
    report,
    require_close,
    sizes_of,
)
from torch.nn import functional

SPREADS = ("zipf", "uniform", "equal")
BAG_MODES = ("sum", "mean", "max")  # in the order of dlops::BagMode


@dataclass
class Lookup:
    rows: int
    width: int
    count: int
    spread: str

    def __str__(self) -> str:
        return f"{self.rows},{self.width},{self.count} {self.spread}"

    def ids(self) -> torch.Tensor:
        torch.manual_seed(0)
        if self.spread == "equal":
            return torch.full((self.count,), self.rows // 2)
        if self.spread == "uniform":
            return torch.randint(self.rows, (self.count,))
        shares = (1 / torch.arange(1, self.rows + 1, dtype=torch.float64)).cumsum(0)
        ranks = torch.searchsorted(shares, torch.rand(self.count, dtype=shares.dtype) * shares[-1])
        return torch.randperm(self.rows)[ranks]


LOOKUPS = [
    *(Lookup(50257, 768, 65536, spread) for spread in SPREADS),
    Lookup(50000, 300, 163840, "uniform"),
    Lookup(1_000_000, 128, 1 << 20, "zipf"),
    Lookup(128256, 4096, 16384, "zipf"),
    Lookup(256, 64, 262144, "zipf"),
    Lookup(33278, 650, 700, "zipf"),
]
FEW_IDS = [
    Lookup(1000, 64, 100, "uniform"),
    Lookup(10000, 256, 1024, "zipf"),
    Lookup(10000, 256, 1024, "equal"),
]
BAGS, BAG_IDS = Lookup(1_000_000, 128, 1 << 20, "zipf"), 64
SMALL_TABLE, HUGE_TABLE = 1_000_000, 100_000_000


class Benchmark:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.bind = Bridge(flags).bind
        self.on_gpu = flags.device == "cuda"
        self.rounds: int = flags.rounds
        torch.set_default_device(flags.device)

    def timer(self, work: Work) -> Timer:
        return replay_timer(work, calls=10, repeats=3) if self.on_gpu else cpu_timer(work)

    def compare(self, name: object, ours: Work, theirs: dict[str, Work]) -> Row:
        timers = {way: self.timer(work) for way, work in theirs.items()}
        return compare(str(name), self.timer(ours), timers, self.rounds)

    def forward(self, lookup: Lookup) -> Row:
        ids, weight = lookup.ids(), torch.randn(lookup.rows, lookup.width)
        y = torch.empty(lookup.count, lookup.width)
        ours = self.bind("embedding", ids, weight, y)
        ours()
        require_close(lookup, y, functional.embedding(ids, weight))
        # This is all that functional.embedding does, but for allocating its result.
        select = partial(torch.index_select, weight, 0, ids, out=y)
        return self.compare(lookup, ours, {"index_select": select})

    def backward(self, lookup: Lookup, against_safe: bool = False) -> Row:
        ids, grad_y = lookup.ids(), torch.randn(lookup.count, lookup.width)
        gradient = torch.empty(lookup.rows, lookup.width)
        bind = partial(self.bind, "dense_gradient", ids, grad_y, gradient)
        sort = partial(torch.ops.aten.embedding_dense_backward, grad_y, ids, lookup.rows, -1, False)
        scratch = ctypes.c_size_t()
        bind(against_safe, ctypes.byref(scratch))()
        require_close(lookup, gradient, sort())
        theirs: dict[str, Work] = {
            "embedding_dense_backward": sort,
            "index_add_": lambda: gradient.zero_().index_add_(0, ids, grad_y),
        }
        safe = bind(False, None)
        if against_safe:
            return self.compare(lookup, bind(True, None), {"Safe": safe})
        row = self.compare(lookup, safe, theirs)
        bound = grad_y.nbytes // 4 + 32 * lookup.count + (1 << 20)
        row.note += f"; scratch {scratch.value / 2**20:.2f} MiB of at most {bound / 2**20:.2f}"
        return row

    def bags(self, mode: str, fast: bool = False) -> Row:
        ids, offsets = BAGS.ids(), torch.arange(0, BAGS.count, BAG_IDS)
        weight = torch.randn(BAGS.rows, BAGS.width, requires_grad=True)
        grad_y = torch.randn(len(offsets), BAGS.width)
        y, gradient = torch.empty_like(grad_y), torch.empty_like(weight)
        positions = torch.empty_like(y, dtype=torch.int32) if mode == "max" else None
        ours = self.bind(
            "bags",
            BAG_MODES.index(mode),
            fast,
            ids,
            offsets,
            weight,
            y,
            grad_y,
            gradient,
            positions,
        )

        def theirs() -> tuple[torch.Tensor, torch.Tensor]:
            output = functional.embedding_bag(ids, weight, offsets, mode=mode)
            return output, torch.autograd.grad(output, weight, grad_y)[0]

        ours()
        for result, expected in zip((y, gradient), theirs(), strict=True):
            require_close(f"bags, {mode}", result, expected.detach())
        return self.compare(f"{BAGS} {mode}", ours, {"embedding_bag": theirs})

    def table_growth(self) -> Iterator[Row]:
        """The peer is dlops itself, with the same ids on the small table."""
        width = 16
        tables = [torch.empty(HUGE_TABLE, width) for _ in range(3)]
        for table in tables:
            table[:SMALL_TABLE] = 0
        for lookup in (
            Lookup(SMALL_TABLE, width, 4096, "uniform"),
            Lookup(SMALL_TABLE, width, 1 << 20, "zipf"),
        ):
            ids, grad_y = lookup.ids(), torch.randn(lookup.count, width)
            number = torch.zeros(1, dtype=torch.int64)
            sparse = (torch.empty_like(ids), torch.empty_like(grad_y), number.clone())
            ways: dict[str, list[Work]] = {"sparse": [], "SGD": [], "Adagrad": [], "Adam": []}
            for rows in (HUGE_TABLE, SMALL_TABLE):
                weight, first, second = (table[:rows] for table in tables)
                update = partial(self.bind, "row_update", ids, grad_y, number, weight)
                ways["sparse"].append(
                    self.bind("sparse_gradient", ids, grad_y, ctypes.c_int64(rows), *sparse)
                )
                ways["SGD"].append(update(None, None))
                ways["Adagrad"].append(update(second, None))
                ways["Adam"].append(update(first, second))
            for form, (huge, small) in ways.items():
                yield self.compare(
                    f"{lookup.count} {lookup.spread} {form}", huge, {"1M rows": small}
                )


def main() -> None:
    parser = common_flags(__doc__)
    parser.add_argument(
        "--shape", type=sizes_of(3), action="append", help="ROWS,WIDTH,IDS; may be repeated"
    )
    flags = parser.parse_args()
    benchmark = Benchmark(flags)
    chosen = [
        Lookup(rows, width, count, spread)
        for rows, width, count in flags.shape or ()
        for spread in SPREADS
    ]
    tables: dict[str, Iterator[Row]] = {
        "Forward": map(benchmark.forward, chosen or LOOKUPS),
        "Backward": map(benchmark.backward, chosen or LOOKUPS),
    }
    if not chosen:
        tables["Bags, forward and backward"] = map(benchmark.bags, BAG_MODES)
        tables["100M x 16 table"] = benchmark.table_growth()
    if benchmark.on_gpu and not chosen:
        against_safe = partial(benchmark.backward, against_safe=True)
        tables["Fast backward"] = map(against_safe, LOOKUPS + FEW_IDS)
        tables["Fast bags"] = map(partial(benchmark.bags, fast=True), ["max"])
    report(flags, tables)


if __name__ == "__main__":
    main()
