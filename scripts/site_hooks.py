"""MkDocs hooks that give the site what is not in docs/.

The pages' links are written for the repository, so some lead out of docs/. Each file that they lead
to becomes a page: the README is the front page, and a source file is shown as code. A link to a
file that does not exist is left as it is, for MkDocs to report.
"""

import importlib
import os
import re
import runpy
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md"}
LINK = re.compile(r"^```.*?^```|\]\((?P<path>[^)#:\s]+)(?=[#)])", re.M | re.S)
REFERENCE = re.compile(r"<!-- reference: (\w+) -->")


def place(file: Path) -> str:
    """Where a file of the repository is in the site."""
    if file.is_relative_to(DOCS):
        return str(file.relative_to(DOCS))
    name = str(file.relative_to(ROOT))
    return PAGES.get(name, f"source/{name.removesuffix('.md')}.md")


def convert(file: Path, linked: list[Path]) -> str:
    """The file as a page of the site. The files outside docs/ that it links to join `linked`."""
    text = file.read_text()
    if file.suffix != ".md":
        return f"# {file.relative_to(ROOT)}\n\n````{file.suffix[1:]}\n{text}````\n"

    def move(link: re.Match[str]) -> str:
        target = (file.parent / (link["path"] or "")).resolve()
        if not target.is_file() or not target.is_relative_to(ROOT):
            return link[0]
        if not target.is_relative_to(DOCS) and target not in linked:
            linked.append(target)
        return f"]({os.path.relpath(place(target), Path(place(file)).parent)}"

    def reference(marker: re.Match[str]) -> str:
        return str(runpy.run_path(str(ROOT / "scripts/reference.py"))["markdown"](marker[1]))

    return REFERENCE.sub(reference, LINK.sub(move, text))


def on_files(files: Any, config: Any) -> Any:
    # The linters run where MkDocs and Pygments are not installed.
    generated = importlib.import_module("mkdocs.structure.files").File.generated
    colours = importlib.import_module("pygments.formatters.html").HtmlFormatter()
    files.append(generated(config, "code.css", content=colours.get_style_defs(".codehilite")))

    linked = [ROOT / name for name in PAGES]
    for page in files.documentation_pages():
        page.content_string = convert(DOCS / page.src_uri, linked)
    for file in linked:  # it grows as its own files are converted
        files.append(generated(config, place(file), content=convert(file, linked)))
    return files
