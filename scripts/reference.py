#!/usr/bin/env python3
"""Makes the manual's reference from the docstrings and the public headers.

It reads the sources and imports none of them, so it needs neither a build nor PyTorch. As a
command, it lists the public names that have no description, and fails if there are any.
"""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULES = ["tritune", "tritune.jax", "tritune.jax.pallas", "tritune.gpu_triton"]
# Users get objects of these classes from the package, and never construct one.
RETURNED = [
    "tritune._autotuner.Autotuner",
    "tritune._compiled.CompiledKernel",
    "tritune._library.table.Row",
]
COMMENT = re.compile(r"/\*.*?\*/", re.S)


@dataclass(frozen=True)
class Entry:
    """A heading of the reference, with the declaration and the description below it."""

    level: int
    name: str
    declaration: str
    description: str

    @property
    def is_undescribed(self) -> bool:
        return bool(self.declaration) and not self.description


class Package:
    """Finds definitions in the Python sources under a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def file(self, module: str) -> Path:
        path = self.folder.joinpath(*module.split("."))
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    def find(self, module: str, name: str) -> tuple[str, ast.AST, str] | None:
        """The module that defines a name, the definition and its description."""
        file = self.file(module)
        tree = ast.parse(file.read_text())
        if found := definitions(tree.body).get(name):
            return module, *found
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = module.rsplit(".", node.level - (file.name == "__init__.py"))[0]
                source = f"{base}.{node.module}" if node.module else base
                for alias in node.names:
                    if (alias.asname or alias.name) != name:
                        continue
                    if self.file(inner := f"{source}.{alias.name}").exists():
                        return inner, ast.Module([], []), ""
                    return self.find(source, alias.name)
        return None

    def module(self, module: str) -> Iterator[Entry]:
        """The module's `__all__`, and then the modules that are in it."""
        tree = ast.parse(self.file(module).read_text())
        yield Entry(2, module, f"import {module}", ast.get_docstring(tree) or "")
        listing = definitions(tree.body)["__all__"][0]
        assert isinstance(listing, ast.Assign)
        inner = []
        for name in sorted(ast.literal_eval(listing.value), key=lambda n: (n[0].isupper(), n)):
            found = self.find(module, name)
            if found is None:
                raise LookupError(f"the definition of {module}.{name} was not found")
            if isinstance(found[1], ast.Module):
                inner.append(found[0])
            else:
                yield from self.describe(f"{module}.{name}", *found)
        for each in inner:
            yield from self.module(each)

    def members(self, module: str, node: ast.ClassDef) -> dict[str, tuple[ast.AST, str]]:
        """What the class and its bases in this package define."""
        members: dict[str, tuple[ast.AST, str]] = {}
        for base in node.bases:
            found = self.find(module, base.id) if isinstance(base, ast.Name) else None
            if found and isinstance(found[1], ast.ClassDef):
                members |= self.members(found[0], found[1])
        return members | definitions(node.body)

    def describe(self, name: str, module: str, node: ast.AST, text: str) -> Iterator[Entry]:
        """A class's fields are shown in its declaration, and its docstring describes them."""
        if not isinstance(node, ast.ClassDef):
            yield Entry(3, name, declare(node), text)
            return
        members = self.members(module, node)
        bases = ", ".join(b for b in map(ast.unparse, node.bases) if not b.startswith("_"))
        lines = [f"class {node.name}({bases}):" if bases else f"class {node.name}:"]
        if "__init__" in members and f"{module}.{node.name}" not in RETURNED:
            lines += declare(members["__init__"][0]).splitlines()
        below = []
        for member, (definition, description) in members.items():
            if member.startswith("_"):
                continue
            if isinstance(definition, ast.FunctionDef) or description:
                below.append(Entry(4, f"{node.name}.{member}", declare(definition), description))
            else:
                lines.append(declare(definition))
        yield Entry(3, name, "\n    ".join(lines).removesuffix(":"), text)
        yield from below


def definitions(body: list[ast.stmt]) -> dict[str, tuple[ast.AST, str]]:
    """Each name's definition and docstring. A variable's docstring follows its assignment."""
    found: dict[str, tuple[ast.AST, str]] = {}
    for node, after in zip(body, [*body[1:], None], strict=False):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            if not any(ast.unparse(d).endswith(".setter") for d in node.decorator_list):
                found[node.name] = node, ast.get_docstring(node) or ""
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            text = ast.get_docstring(ast.Module([after] if after else [], []))
            for name in ast.walk(target):
                if isinstance(name, ast.Name):
                    is_computed = isinstance(node.value, ast.Call) and isinstance(node, ast.Assign)
                    found[name.id] = name if is_computed else node, text or ""
    return found


def declare(node: ast.AST) -> str:
    """A definition without its body, with a line for each parameter if it is long."""
    if not isinstance(node, ast.FunctionDef):
        return ast.unparse(node)
    returns = ast.unparse(node.returns).strip("'") if node.returns else "None"
    decorators = [ast.unparse(decorator) for decorator in node.decorator_list]
    if any(decorator.endswith("property") for decorator in decorators):
        return f"{node.name}: {returns}"
    parameters = ast.unparse(node.args).replace("=", " = ")
    if len(node.name + parameters + returns) > 72:
        # A comma in an annotation is not followed by a name and a colon.
        parameters = "\n    " + re.sub(r", (?=[*/]|\w+:)", ",\n    ", parameters) + ",\n"
    kinds = "".join(f"@{d}\n" for d in decorators if d in ("classmethod", "staticmethod"))
    return f"{kinds}def {node.name}({parameters}) -> {returns}"


def python_entries(root: Path = ROOT) -> Iterator[Entry]:
    package = Package(root / "python")
    for module in MODULES:
        yield from package.module(module)
    yield Entry(2, "Objects that tritune returns", "", "")
    for path in RETURNED:
        module, name = path.rsplit(".", 1)
        found = package.find(module, name)
        if found is None:
            raise LookupError(f"the definition of {path} was not found")
        yield from package.describe(name, *found)


def prose(comment: str) -> str:
    """A C comment as Markdown. Lines that are indented further become a code block."""
    lines = [re.sub(r"^\s*\* ?", "", line) for line in comment[2:-2].strip().splitlines()]
    return "\n".join(
        f"  {line}" if line.startswith("  ") else line.replace("*_", r"\*_") for line in lines
    )


def c_name(declaration: str) -> str:
    """The declared name. An enum without one goes by its constants."""
    code = COMMENT.sub("", declaration)
    if code.startswith("enum"):
        return ", ".join(re.findall(r"(\w+) =", code))
    patterns = [r"^#define (\w+)", r"\} (\w+);\s*$", r"^typedef [^(]*\(\*(\w+)", r"(\w+)[(;]"]
    return next(match[1] for pattern in patterns if (match := re.search(pattern, code)))


def header_entries(name: str, text: str) -> Iterator[Entry]:
    """Each declaration with the comment directly above it. Fields keep their comments in place."""
    parts = re.finditer(
        r"^(?:(?P<comment>/\*.*?\*/)\n"
        r"|(?P<code>#define \w+ [^\n]*"
        r"|(?!extern )\w[^\n]*\{\n.*?^\}[^\n]*"
        r"|(?!extern )\w[^;]*;[^\n]*))",
        text,
        re.M | re.S,
    )
    above, ends_at = "", -1
    for part in parts:
        if code := part["code"]:
            yield Entry(4, c_name(code), code, above if ends_at == part.start() else "")
        elif part.start() == 0:
            yield Entry(2, name, "", prose(part["comment"]))
        elif section := re.match(r"-{4} (.*?) -+(.*)", prose(part["comment"]), re.S):
            yield Entry(3, section[1], "", section[2].strip())
        else:
            above, ends_at = prose(part["comment"]), part.end()


def c_entries(root: Path = ROOT) -> Iterator[Entry]:
    for header in sorted(root.glob("include/tritune/*.h"), key=lambda h: (h.stem != "tritune", h)):
        yield from header_entries(header.name, header.read_text())


def markdown(language: str) -> str:
    """The reference for "python" or "c"."""
    parts = []
    for entry in python_entries() if language == "python" else c_entries():
        title = f"`{entry.name}`" if entry.declaration else entry.name
        parts.append(f"{'#' * entry.level} {title}")
        if entry.declaration:
            parts.append(f"```{language}\n{entry.declaration}\n```")
        parts.append(entry.description)
    return "\n\n".join(parts)


def main() -> int:
    missing = [entry.name for entry in (*python_entries(), *c_entries()) if entry.is_undescribed]
    for name in missing:
        print(f"{name} is public, and needs a docstring or a comment above it", file=sys.stderr)
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
