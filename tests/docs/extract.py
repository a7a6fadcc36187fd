"""Turns the C++ blocks of Markdown pages into sources, and prints the programs' names for CMake.

A block with a `main` is a program, NAME.cpp. If the next block is `text`, that is its output, and
NAME.regex matches it. The others share snippets.cpp, since the headers are most of what a file
costs to compile. Each has a namespace there, and so must declare what it uses.
"""

import argparse
import re
from pathlib import Path

from pages import Block, read_page

LANGUAGES = ("cpp", "c++", "cxx")


def located(page: Path, start: int, lines: list[str]) -> str:
    """Code whose errors name the page's lines."""
    return "".join(f"{line}\n" for line in [f'#line {start} "{page}"', *lines])


def snippet(page: Path, block: Block, name: str) -> str:
    includes, body = "", list(block.lines)
    for index, line in enumerate(block.lines):
        if line.lstrip().startswith("#include"):
            includes += located(page, block.start + index, [line])
            body[index] = ""
    return f"{includes}namespace {name} {{\n{located(page, block.start, body)}}}\n"


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the sources go")
    parser.add_argument("pages", type=Path, nargs="+")
    options = parser.parse_args()

    snippets: list[str] = []
    programs: list[str] = []
    for page in options.pages:
        _, blocks = read_page(page)
        for index, block in enumerate(blocks):
            if block.language not in LANGUAGES:
                continue
            if not any(re.match(r"\s*int main\(", line) for line in block.lines):
                snippets.append(snippet(page, block, f"snippet_{len(snippets)}"))
                continue
            name = f"{page.stem}_{block.start - 1}"
            programs.append(name)
            outputs = [each for each in blocks[index + 1 : index + 2] if each.language == "text"]
            pattern = "".join(f"{re.escape(line)}\n" for each in outputs for line in each.lines)
            source = located(page, block.start, block.lines)
            write_if_changed(options.folder / f"{name}.cpp", source)
            # Warnings may come first.
            write_if_changed(options.folder / f"{name}.regex", pattern and f"(^|\n){pattern}$")
    if not snippets or not programs:
        raise SystemExit("The pages must have both a C++ snippet and a whole program.")
    write_if_changed(
        options.folder / "snippets.cpp", "#include <dlops/dlops.hpp>\n" + "".join(snippets)
    )
    print(*programs, sep=";", end="")


if __name__ == "__main__":
    main()
