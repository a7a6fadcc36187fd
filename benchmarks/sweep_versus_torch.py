#!/usr/bin/env python3
"""Times each op of the installed package beside PyTorch on seeded random shapes, to find cliffs."""

from collections import defaultdict
from functools import partial

import torch
from side_by_side import Bridge, Row, common_flags, compare, cpu_timer, replay_timer, report
from sweep_cases import FAMILIES, Draws

# On the CPU, Python's own time would hide the kernel's in smaller problems.
ELEMENTS = {"cuda": (1 << 10, 1 << 25), "cpu": (1 << 18, 1 << 23)}


def main() -> None:
    parser = common_flags(__doc__)
    parser.add_argument("--ops", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--shapes", type=int, default=200)
    parser.set_defaults(rounds=3)
    flags = parser.parse_args()
    bridge = Bridge(flags)
    on_gpu = flags.device == "cuda"
    if on_gpu:  # it slows every call from Python, which only the CPU's timings include
        torch.set_default_device("cuda")
    timer = (
        partial(replay_timer, calls=5, repeats=2) if on_gpu else partial(cpu_timer, seconds=2e-3)
    )

    tables: dict[str, list[Row]] = defaultdict(list)
    for family in flags.ops:
        if on_gpu and family == "lstm":
            print("lstm is left out: on a GPU, lstm_gpu --sweep has the stronger peer")
            continue
        for index in range(flags.shapes):
            draws = Draws(f"{family} {index}")
            draws.prepare(bridge, *ELEMENTS[flags.device])
            for case in FAMILIES[family](draws):
                theirs = {way: timer(work) for way, work in case.theirs.items()}
                tables[case.op].append(compare(case.name, timer(case.ours), theirs, flags.rounds))
    report(flags, tables)


if __name__ == "__main__":
    main()
