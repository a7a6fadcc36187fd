"""Reads as much of Markdown as the checks of the manual need."""

import re
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*(\S*).*")


@dataclass
class Block:
    """Fenced code, whose first line is the page's line `start`."""

    language: str
    start: int
    lines: list[str]


def read_page(page: Path) -> tuple[dict[int, str], list[Block]]:
    """The lines of prose by their numbers, and the blocks."""
    prose: dict[int, str] = {}
    blocks: list[Block] = []
    opening = ""
    for number, line in enumerate(page.read_text(encoding="utf-8").splitlines(), 1):
        fence = FENCE.fullmatch(line)
        if not opening and fence:
            opening = fence[1]
            blocks.append(Block(fence[2].lower(), number + 1, []))
        elif not opening:
            prose[number] = line
        elif fence and fence[1].startswith(opening) and not fence[2]:
            opening = ""
        else:
            blocks[-1].lines.append(line)
    if opening:
        raise SystemExit(f"{page}:{blocks[-1].start - 1}: this block is never closed")
    return prose, blocks
