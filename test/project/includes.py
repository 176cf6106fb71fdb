"""Prints the sources that use a name of the standard library without its header, and fails if any do.

CI's compiler and clang-tidy get these headers precompiled, so they cannot tell.

Usage: includes.py ROOT
"""

import re
import sys
from functools import cache
from pathlib import Path

# The usual names in std:: of each header.
NAMES = {
    "algorithm": r"ranges::(?!(r?begin|r?end|size|data|views|\w*range\w*|\w+_view|iterator_t)\b)\w+",
    "array": "array",
    "atomic": r"atomic\w*",
    "charconv": "from_chars|to_chars",
    "chrono": "chrono",
    "condition_variable": r"condition_variable\w*",
    "deque": "deque",
    "fstream": "[io]?fstream",
    "functional": "function|bind_front|invoke|not_fn",
    "list": "list",
    "map": "(multi)?map",
    "memory": r"(unique|shared|weak)_ptr|make_(unique|shared)\w*",
    "mutex": "(recursive_)?mutex|scoped_lock|unique_lock|lock_guard|call_once",
    "optional": "optional",
    "random": r"mt19937\w*|\w+_distribution|random_device|minstd_rand",
    "set": "(multi)?set",
    "span": "span",
    "sstream": "[io]?stringstream",
    "string": "string|to_string",
    "thread": "j?thread|this_thread",
    "unordered_map": "unordered_map",
    "vector": "vector",
}
FOLDERS = ("src", "src/include", "src/tool", "test")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@cache
def read(file: Path) -> tuple[list[str], set[str]]:
    """What it includes, and the headers whose names it uses."""
    text = file.read_text()
    used = {header for header, names in NAMES.items() if re.search(rf"std::({names})\b", text)}
    return INCLUDE.findall(text), used


def missing(source: Path, root: Path) -> set[str]:
    """A header counts if any of the project's files that the source reads includes it."""
    files = [source]
    included: set[str] = set()
    needed: set[str] = set()
    for file in files:
        names, used = read(file)
        included.update(names)
        needed |= used
        for name in names:
            places = (file.parent / name, *(root / folder / name for folder in FOLDERS))
            found = next((place.resolve() for place in places if place.is_file()), None)
            if found and found not in files:
                files.append(found)
    return needed - included


def main() -> int:
    root = Path(sys.argv[1]).resolve()
    faults = [
        f"{source.relative_to(root)} lacks <{header}>"
        for source in sorted([*root.glob("src/**/*.cpp"), *root.glob("test/**/*.cpp")])
        for header in sorted(missing(source, root))
    ]
    print("".join(f"{fault}\n" for fault in faults), end="")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
