"""Checks that each relative link of the given Markdown pages leads to a file and its heading."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import read_page


def anchors(page: Path) -> set[str]:
    """As GitHub names them."""
    prose, _ = read_page(page)
    headings = [line.lstrip("#").strip() for line in prose.values() if re.match(r"#+ ", line)]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults(page: Path) -> Iterator[str]:
    prose, _ = read_page(page)
    for number, line in prose.items():
        for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", line)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists():
                yield f"{page}:{number}: {link}: there is no such file"
            elif anchor and target.suffix == ".md" and anchor not in anchors(target):
                yield f"{page}:{number}: {link}: there is no such heading"


if __name__ == "__main__":
    sys.exit("\n".join(fault for page in sys.argv[1:] for fault in faults(Path(page))) or None)
