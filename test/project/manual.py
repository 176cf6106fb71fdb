"""Prints what is wrong with a manual by one rule, and fails if anything is.

Usage: manual.py RULE ROOT

The manual is every Markdown page in ROOT and under ROOT/docs.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
NAME = re.compile(r"\b(?:weft|WEFT)_\w*[^\W_]\b")
SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp"}


def pages(root: Path) -> list[Path]:
    found = sorted([*root.glob("*.md"), *root.glob("docs/**/*.md")])
    if not found:
        sys.exit(f"there are no pages in {root}")
    return found


def sources(*folders: Path) -> str:
    files = (file for folder in folders for file in folder.rglob("*") if file.suffix in SUFFIXES)
    return "\n".join(file.read_text() for file in files)


@cache
def anchors(page: Path) -> set[str]:
    """As GitHub makes them: a heading that repeats gets a number."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    repeats = {f"{name}-{number}" for name, count in counts.items() for number in range(1, count)}
    return set(counts) | repeats


def links(root: Path) -> Iterator[str]:
    for page in pages(root):
        for link in LINK.findall(CODE.sub("", FENCE.sub("", page.read_text()))):
            if "://" in link:
                continue
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists():
                yield f"{page}: {link}: there is no such file"
            elif anchor and anchor not in anchors(target):
                yield f"{page}: {link}: there is no such heading"


def names(root: Path) -> Iterator[str]:
    """Each call, constant and setting that a page names is in the source or the build."""
    scripts = [*root.glob("contrib/*"), *root.glob("config/*.m4"), *root.glob("test/*/*.sh")]
    text = sources(root / "src", root / "docs", root / "test")
    text += "\n".join(file.read_text() for file in scripts if file.is_file())
    known = set(NAME.findall(text))
    for page in pages(root):
        for name in sorted(set(NAME.findall(LINK.sub("", page.read_text()))) - known):
            yield f"{page}: {name} is not in the source"


def messages(root: Path) -> Iterator[str]:
    """A row of the troubleshooting page begins with quotations, in which ... is a part that varies."""
    page = root / "docs/troubleshooting.md"
    text = re.sub(r'"\s+"', "", sources(root / "src"))
    for table in re.findall(r"^\| Message \|.*\n((?:\|.*\n)+)", page.read_text(), re.MULTILINE):
        for row in table.splitlines():
            for quotation in CODE.findall(row.split("|")[1]):
                if not all(part in text for part in quotation.split("...")):
                    yield f"{page}: no message has '{quotation}'"


def excerpts(root: Path) -> Iterator[str]:
    """The tutorial's code comes from the examples, which other tests build and run."""
    page = root / "docs/tutorial.md"
    known = {line.strip() for line in sources(root / "docs/examples").splitlines()}
    for language, code in FENCE.findall(page.read_text()):
        for line in code.splitlines() if language in ("c", "cpp") else []:
            if line.strip() not in known:
                yield f"{page}: no example has '{line.strip()}'"


RULES: dict[str, Callable[[Path], Iterator[str]]] = {
    rule.__name__: rule for rule in (links, names, messages, excerpts)
}


def main() -> int:
    problems = list(RULES[sys.argv[1]](Path(sys.argv[2])))
    print("\n".join(problems))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
