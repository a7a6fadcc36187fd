"""Runs clang-tidy on sources of a configured build.

A source that the build joins with others (cmake/Join.cmake) is checked through the joined file.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy"]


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
    """What clang needs to parse a CUDA Toolkit that is newer than itself."""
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
        "template <class T> __device__ void __stwb(T*, T);\n"
    )


def flags_by_unit(build: Path, stubs: Path) -> dict[Path, tuple[str, ...]]:
    found: dict[Path, tuple[str, ...]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        compiler, *arguments = shlex.split(entry["command"])
        flags = ["-std=c++20", "-w", *preprocessor_flags(arguments, Path(entry["directory"]))]
        if source.suffix == ".cu":
            flags += cuda_flags(Path(compiler), stubs)
        found.setdefault(source, tuple(flags))
    return found


def findings(source: Path, flags: tuple[str, ...]) -> str:
    """Empty if it passes."""
    result = subprocess.run([*CLANG_TIDY, source, "--", *flags], capture_output=True, text=True)
    return "" if result.returncode == 0 else f"{source}:\n{result.stdout}{result.stderr}"


def units_by_source(compiled: Iterable[Path]) -> dict[Path, Path]:
    """The file through which the build compiles each source."""
    found: dict[Path, Path] = {}
    for unit in compiled:
        is_joined = unit.parent.name == "dlops-joined"
        for name in re.findall(r'#include "(.+)"', unit.read_text()) if is_joined else [unit]:
            found.setdefault(Path(name).resolve(), unit)
    return found


def nearest(source: Path, known: Iterable[Path]) -> Path:
    """The closest source of its kind. One that this build leaves out takes its flags."""
    kin = [other for other in known if other.suffix == source.suffix]
    return next(other for folder in source.parents for other in kin if other.is_relative_to(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as stubs, ThreadPoolExecutor(options.jobs) as pool:
        write_stubs(Path(stubs))
        flags = flags_by_unit(options.build, Path(stubs))
        units = units_by_source(flags)
        wanted: dict[Path, tuple[str, ...]] = {}
        for source in map(Path.resolve, options.sources):
            if source in units:
                wanted[units[source]] = flags[units[source]]
            else:
                wanted[source] = (*flags[units[nearest(source, units)]], f"-I{ROOT}/include")
        report = "".join(pool.map(findings, wanted, wanted.values()))
    sys.exit(report or None)


if __name__ == "__main__":
    main()
