"""What the benchmarks against PyTorch share: the bridge to dlops, timers, flags and the report."""

import argparse
import ctypes
import json
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
CLIFF = 0.6

Work = Callable[[], object]
Timer = Callable[[], float]


@dataclass
class Row:
    name: str
    dlops_us: float
    peer_us: float
    note: str

    @property
    def ratio(self) -> float:
        return self.peer_us / self.dlops_us


class Described(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 3),
        ("strides", ctypes.c_int64 * 3),
    )


def describe(tensor: torch.Tensor | None) -> Described:
    if tensor is None:
        return Described()
    dtype = str(tensor.dtype).encode()
    return Described(tensor.data_ptr(), dtype, tensor.dim(), (*tensor.shape,), tensor.stride())


def converted(argument: object) -> object:
    """Turns a tensor, or a list of them, into an array of descriptions."""
    tensors = [argument] if isinstance(argument, torch.Tensor) else argument
    if not isinstance(tensors, list):
        return argument
    return (Described * len(tensors))(*map(describe, tensors))


def require_close(name: object, ours: torch.Tensor, theirs: torch.Tensor, slack: float = 1) -> None:
    if not (ours - theirs).norm() <= slack * 5e-5 * theirs.norm():
        raise RuntimeError(f"{name}: dlops and PyTorch disagree")


class Bridge:
    """The functions of torch_bridge.cpp."""

    def __init__(self, flags: argparse.Namespace) -> None:
        """Also sets PyTorch up, so that both use the same stream or number of threads."""
        torch.set_num_threads(flags.threads)
        torch.set_float32_matmul_precision("highest")
        torch.manual_seed(0)
        cuda_stream = None
        if flags.device == "cuda":
            torch.cuda.set_stream(torch.cuda.Stream())
            cuda_stream = torch.cuda.current_stream().cuda_stream
        self.library = ctypes.CDLL(str(flags.build.resolve() / "benchmarks" / "libtorch_bridge.so"))
        self.library.bridge_create.restype = ctypes.c_void_p
        self.handle = ctypes.c_void_p(self.library.bridge_create())
        self.bind("open", ctypes.c_void_p(cuda_stream), flags.threads)()

    def bind(self, name: str, *arguments: object) -> Work:
        function = getattr(self.library, f"bridge_{name}")
        function.restype = ctypes.c_char_p
        values = [converted(argument) for argument in arguments]

        # The default argument keeps the tensors alive.
        def call(_arguments: object = arguments) -> None:
            if error := function(self.handle, *values):
                raise RuntimeError(error.decode())

        return call


def cpu_timer(work: Work, seconds: float = 0.05) -> Timer:
    def seconds_each(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - start) / repeats

    work()
    repeats = max(1, int(seconds / seconds_each(1)))
    return lambda: 1e6 * seconds_each(repeats)


@cache
def _pool_keeper() -> torch.cuda.CUDAGraph:
    """Graphs take turns, so they share this one's memory for their temporaries."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        torch.zeros(1, device="cuda")
    return graph


def replay_timer(work: Work, calls: int, repeats: int) -> Timer:
    """Replays a graph of `calls` calls on the current stream."""
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    # `torch.cuda.graph` would empty the allocator's cache, which takes most of a sweep's time.
    graph.capture_begin(_pool_keeper().pool())
    try:
        for _ in range(calls):
            work()
    finally:
        graph.capture_end()

    # The default argument keeps alive the tensors that the graph uses.
    def microseconds(_captured: Work = work) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # keeps the GPU busy while the timed ones are enqueued
        start.record()
        for _ in range(repeats):
            graph.replay()
        stop.record()
        stop.synchronize()
        return 1e3 * float(start.elapsed_time(stop)) / (calls * repeats)

    return microseconds


def compare(name: str, ours: Timer, theirs: dict[str, Timer], rounds: int) -> Row:
    """Takes turns, so that both meet the same load, and keeps the peer's fastest way."""
    samples = [[timer() for timer in (ours, *theirs.values())] for _ in range(rounds)]
    our_us, *their_us = (statistics.median(column) for column in zip(*samples, strict=True))
    return Row(name, our_us, *min(zip(their_us, theirs, strict=True)))


def common_flags(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    return parser


def sizes_of(count: int) -> Callable[[str], list[int]]:
    def sizes(text: str) -> list[int]:
        numbers = [int(size) for size in text.split(",")]
        if len(numbers) != count or min(numbers) < 1:
            raise argparse.ArgumentTypeError(
                f"must be {count} positive numbers, with commas between"
            )
        return numbers

    return sizes


def report(flags: argparse.Namespace, tables: Mapping[str, Iterable[Row]]) -> None:
    """Prints each row as it is measured, and sums up each table."""
    on_gpu = flags.device == "cuda"
    device = torch.cuda.get_device_name() if on_gpu else f"CPU, {flags.threads} threads"
    print(f"{device}, PyTorch {torch.__version__}")
    results = {}
    for title, measured in tables.items():
        print(f"\n{title + ', microseconds':<40} {'dlops':>11} {'peer':>11} {'ratio':>6}")
        rows = []
        for row in measured:
            times = f"{row.dlops_us:11.1f} {row.peer_us:11.1f}"
            print(f"{row.name:<40} {times} {row.ratio:6.2f}  {row.note}", flush=True)
            rows.append(row)
        ratios = [row.ratio for row in rows]
        mean, lowest = statistics.geometric_mean(ratios), min(ratios)
        cliffs = f"{sum(ratio < CLIFF for ratio in ratios)} of {len(ratios)} under {CLIFF}"
        print(f"geometric mean {mean:.3f}, lowest {lowest:.3f}, {cliffs}")
        results[title] = {
            "geometric_mean": mean,
            "lowest": lowest,
            "rows": [vars(row) | {"ratio": row.ratio} for row in rows],
        }
    if flags.json:
        whole = {"device": device, "torch": torch.__version__, "tables": results}
        flags.json.write_text(json.dumps(whole, indent=1) + "\n")
