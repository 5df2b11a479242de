#!/usr/bin/env python3
"""Fail if source files of one Rust crate import each other in a circle.

A file depends on the file that defines an item which it names, in a `use` or in a path. Re-exports are followed to the
definition, and are no dependency themselves; nor is `mod name;`. Unit tests are left out. This reads text and does not
compile, so it does not see a method that one file adds to another file's type.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

ModulePath = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
UNIT_TESTS = re.compile(r"^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
USE = re.compile(r"(\bpub(?:\([^)]*\))? )?\buse ([^;]+);")
INLINE_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


@dataclass
class Module:
    file: Path
    # What each `use` brings into scope, by the name that it has here.
    imports: dict[str, ModulePath] = field(default_factory=dict)
    # Every path that the module needs for its own code.
    needs: list[ModulePath] = field(default_factory=list)


def use_tree(text: str) -> Iterator[tuple[str, ModulePath]]:
    """Each name that the body of a `use` declares, with its path."""
    prefixes: list[ModulePath] = [()]
    for words, alias, mark in re.findall(r"([\w:*]*)(?: as (\w+))?\s*([{},]|$)", text):
        path = prefixes[-1] + tuple(word for word in words.split("::") if word)
        if mark == "{":
            prefixes.append(path)
        elif words:
            path = path[:-1] if path[-1] == "self" else path
            yield alias or path[-1], path
        if mark == "}":
            prefixes.pop()


def read_module(file: Path) -> Module:
    module = Module(file)
    source = UNIT_TESTS.sub("", COMMENT_OR_LITERAL.sub("", file.read_text()))
    code = USE.sub("", source)
    words = set(re.findall(r"\w+", code))
    for public, tree in USE.findall(source):
        for name, path in use_tree(tree):
            module.imports[name] = path
            if not public or name in words:
                module.needs.append(path)
    module.needs += [tuple(path.split("::")) for path in INLINE_PATH.findall(code)]
    return module


def read_crate(src: Path) -> dict[ModulePath, Module]:
    modules = {}
    for file in sorted(src.rglob("*.rs")):
        path = file.relative_to(src).with_suffix("").parts
        is_root = path == ("lib",) or (path == ("main",) and not (src / "lib.rs").exists())
        if path[-1] != "tests":
            modules[path[:-1] if is_root or path[-1] == "mod" else path] = read_module(file)
    return modules


def definer(modules: dict[ModulePath, Module], start: ModulePath, path: ModulePath) -> ModulePath | None:
    """The module that defines what `path` names in `start`. None for another crate's item, and for a bare module."""
    here = start
    for position, word in enumerate(path):
        if word in ("crate", "super", "self"):
            here = {"crate": (), "super": here[:-1], "self": here}[word]
        elif (*here, word) in modules:
            here = (*here, word)
        elif (imported := modules[here].imports.get(word)) and imported[0] != word:
            return definer(modules, here, imported + path[position + 1 :])
        else:
            return here if position else None
    return None


def circles(src: Path) -> Iterator[list[Path]]:
    """Circles of files, each ending with its first file. Cutting all of them leaves none."""
    modules = read_crate(src)
    graph = {}
    for path, module in modules.items():
        needed = {definer(modules, path, need) for need in module.needs}
        graph[module.file] = sorted(modules[other].file for other in needed if other is not None and other != path)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle: list[Path] = error.args[1][::-1]
            yield circle
            user, used = list(pairwise(circle))[-1]
            graph[user].remove(used)


def main() -> None:
    root = Path(__file__).resolve().parents[2]
    folders = [Path(name) for name in sys.argv[1:]] or [path.with_name("src") for path in root.glob("*/*/Cargo.toml")]
    found = [(src, circle) for src in sorted(folders) for circle in circles(src)]
    for src, circle in found:
        print(f"{src.parent.name}: " + " -> ".join(str(file.relative_to(src)) for file in circle))
    if found:
        sys.exit("These files import each other. Move what both need into a file of its own.")


if __name__ == "__main__":
    main()
