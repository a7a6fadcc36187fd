"""Runs clang-tidy on sources of a configured build.

Nearly all its time goes to parsing system headers, so a folder's sources are checked as one file.
Only if that fails, perhaps because two of them define one name, is each checked alone.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy"]


def preprocessor_flags(arguments: list[str], directory: Path) -> Iterator[str]:
    """The definitions and include folders of a g++ or nvcc command, as clang spells them."""
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--options-file":
            options = (directory / next(remaining)).read_text()
            yield from preprocessor_flags(shlex.split(options), directory)
        elif argument == "-isystem":
            yield argument + next(remaining)
        elif argument.startswith("-isystem="):
            yield argument.replace("=", "", 1)
        elif argument.startswith(("-D", "-I", "-fopenmp")):
            yield argument


def cuda_flags(nvcc: Path, stubs: Path) -> list[str]:
    """What clang 19 needs to parse a CUDA Toolkit that is newer than itself."""
    toolkit = nvcc.resolve().parent.parent
    return [
        "-xcuda",
        "--cuda-host-only",
        "-nocudalib",
        f"--cuda-path={toolkit}",
        f"-isystem{toolkit}/include",
        f"-isystem{toolkit}/include/cccl",
        f"-idirafter{stubs}",
        "-includenvcc_intrinsics.h",
        "-D__CUDA_ARCH_LIST__=900",
        "-D_CG_HAS_CLUSTER_GROUP",
        "-D_CG_CLUSTER_INTRINSICS_AVAILABLE",
    ]


def write_stubs(folder: Path) -> None:
    # clang's CUDA wrapper includes this header, which CUDA 13 no longer has.
    (folder / "texture_fetch_functions.h").touch()
    # clang declares these only when it compiles for the device.
    (folder / "nvcc_intrinsics.h").write_text(
        "template <class T> __device__ T __ldcg(const T*);\n"
        "template <class T> __device__ void __stcg(T*, T);\n"
        "template <class T> __device__ void __stcs(T*, T);\n"
    )


def flags_by_source(build: Path, stubs: Path) -> dict[Path, tuple[str, ...]]:
    found: dict[Path, tuple[str, ...]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        compiler, *arguments = shlex.split(entry["command"])
        flags = ["-std=c++20", "-w", *preprocessor_flags(arguments, Path(entry["directory"]))]
        if source.suffix == ".cu":
            flags += cuda_flags(Path(compiler), stubs)
        found.setdefault(source, tuple(flags))
    return found


def nearest_flags(source: Path, known: dict[Path, tuple[str, ...]]) -> tuple[str, ...]:
    """A source that this build leaves out gets those of the closest one of its kind."""
    kin = (other for folder in source.parents for other in known if other.is_relative_to(folder))
    if source in known:
        return known[source]
    nearest = next(other for other in kin if other.suffix == source.suffix)
    return (*known[nearest], f"-I{ROOT}/include")


def findings(source: Path, flags: tuple[str, ...]) -> str:
    """Empty if it passes."""
    result = subprocess.run([*CLANG_TIDY, source, "--", *flags], capture_output=True, text=True)
    return "" if result.returncode == 0 else f"{source}:\n{result.stdout}{result.stderr}"


def batch_findings(sources: list[Path], flags: tuple[str, ...]) -> str:
    if len(sources) > 1:
        with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as joined:
            joined.writelines(f'#include "{source}"\n' for source in sources)
            joined.flush()
            if not findings(Path(joined.name), flags):
                return ""
        print(f"{sources[0].parent} fails as one file, so each source is checked alone", flush=True)
    return "".join(findings(source, flags) for source in sources)


def stands_alone(source: Path) -> bool:
    """Programs, CUDA, and Highway's sources, which include themselves once for each target."""
    text = source.read_text()
    return source.suffix == ".cu" or "int main(" in text or "HWY_TARGET_INCLUDE" in text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as stubs, ThreadPoolExecutor(options.jobs) as pool:
        write_stubs(Path(stubs))
        known = flags_by_source(options.build, Path(stubs))
        batches: defaultdict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
        for source in map(Path.resolve, options.sources):
            place = source if source not in known or stands_alone(source) else source.parent
            batches[place, nearest_flags(source, known)].append(source)
        report = "".join(
            pool.map(batch_findings, batches.values(), (flags for _, flags in batches))
        )
    sys.exit(report or None)


if __name__ == "__main__":
    main()
