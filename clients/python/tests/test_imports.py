"""The package's modules import each other in one direction only, so that they can be read from the bottom up.

Every import counts, also one under `if TYPE_CHECKING:` or inside a function. Those two forms hide a circle from the
interpreter, but not from the reader.
"""

import ast
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"


def imported_modules(source: str, package: str, known: set[str]) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            # In `from a import b`, b is either a module of the package a, or a name that a defines.
            yield from (name if (name := f"{origin}.{alias.name}") in known else origin for alias in node.names)


def find_circle(root: Path) -> list[str]:
    """Returns modules under `root` of which each imports the next and the last is the first, or an empty list."""
    paths = {
        ".".join(p.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): p for p in root.rglob("*.py")
    }
    known = set(paths)
    imports = {
        name: known.intersection(
            imported_modules(path.read_text(), ".".join(path.relative_to(root).parent.parts), known)
        )
        for name, path in paths.items()
    }
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_modules_import_each_other_in_a_circle() -> None:
    assert find_circle(SOURCE) == []


def test_the_check_sees_imports_for_types_and_imports_inside_functions(tmp_path: Path) -> None:
    package = tmp_path / "package"
    package.mkdir()
    (package / "a.py").write_text("if TYPE_CHECKING:\n    from .b import B\n")
    (package / "b.py").write_text("def late():\n    from . import c\n")
    (package / "c.py").write_text("import package.a\n")
    assert set(find_circle(tmp_path)) == {"package.a", "package.b", "package.c"}
