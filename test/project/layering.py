"""Prints the lines of a source tree that break one rule of the layering, and fails if any do.

Usage: layering.py RULE ROOT
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

# The folders of src/. Each may include those before it.
LIBRARY = "include base transport resource select wireup protocol core proxy collective api".split()
CLIENTS = ["adapter", "tool"]
LAYERS = LIBRARY + CLIENTS

SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp"}
TRANSPORT = re.compile(r"(?<![a-z0-9])(shm|cma|cuda_copy|cuda_ipc|verbs|ofi)(?![a-z0-9])")
CUDA_HEADER = re.compile(r"(cuda[\w/]*|nvml|nvrtc|driver_types|cooperative_groups)(\.h)?$")
# Comments and characters are matched too, so that a quotation mark within one starts no string.
TOKEN = re.compile(
    r"""^[ \t]*\#[ \t]*include[ \t]*["<](?P<include>[^">]*)[">]
      | //[^\n]* | /\*.*?\*/ | (?<!\w)'(?:\\.|[^'\\\n])+'
      | "(?P<string>(?:\\.|[^"\\\n])*)"
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Mention:
    """An include or a string literal."""

    file: Path  # From the root.
    line: int
    text: str
    is_include: bool
    target: Optional[Path]  # The project's file that it includes.


def layer(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def mentions(root: Path) -> Iterator[Mention]:
    for path in sorted([*(root / "src").rglob("*"), *(root / "docs/examples").rglob("*")]):
        if path.suffix not in SUFFIXES:
            continue
        file, source = path.relative_to(root), path.read_text()
        for token in TOKEN.finditer(source):
            line = source.count("\n", 0, token.start()) + 1
            if token["include"]:
                folders = (str(file.parent), "src/include", "src", "src/tool", "test")
                places = [Path(os.path.normpath(Path(each, token["include"]))) for each in folders]
                target = next((place for place in places if (root / place).is_file()), None)
                yield Mention(file, line, token["include"], True, target)
            elif token["string"]:
                yield Mention(file, line, token["string"], False, None)


def order(mention: Mention) -> Optional[str]:
    own = layer(mention.file)
    if own == "docs":
        return None
    if own not in LAYERS:
        return f"src/{own} has no place among the layers"
    if mention.target and layer(mention.target) not in LAYERS[: LAYERS.index(own) + 1]:
        return f"{own} may not include {layer(mention.target)}"
    return None


def public(mention: Mention) -> Optional[str]:
    own = layer(mention.file)
    if own not in LIBRARY and mention.target and layer(mention.target) not in (own, "include"):
        return f"{mention.target} is not an installed header"
    return None


def above_transports(file: Path) -> bool:
    return layer(file) in LIBRARY and layer(file) != "transport"


def transports(mention: Mention) -> Optional[str]:
    # A sentence, such as a setting's help, may give an example: no code can depend on that.
    found = TRANSPORT.search(mention.text) if " " not in mention.text else None
    if found and above_transports(mention.file):
        return f"it names the transport {found[1]}"
    return None


def cuda(mention: Mention) -> Optional[str]:
    # A .cuh header is compiled into the user's kernels, not into the library.
    if mention.is_include and above_transports(mention.file) and mention.file.suffix != ".cuh":
        if CUDA_HEADER.match(mention.text) or "cuda_common/" in mention.text:
            return f"it includes CUDA through {mention.text}"
    return None


RULES: dict[str, Callable[[Mention], Optional[str]]] = {
    rule.__name__: rule for rule in (order, public, transports, cuda)
}


def main() -> int:
    rule, root = RULES[sys.argv[1]], Path(sys.argv[2])
    found = list(mentions(root))
    if not found:
        sys.exit(f"there are no sources under {root}")
    problems = [f"{each.file}:{each.line}: {why}" for each in found if (why := rule(each))]
    print("\n".join(problems))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
