"""Runs the Python examples of a page of the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def sections(page):
    """The code under each heading that has any."""
    found, heading = {}, None
    pattern = r"^#+ ([^\n]*)|^```(\w+)\n(.*?)^```"
    for title, language, code in re.findall(pattern, (DOCS / page).read_text(), re.M | re.S):
        heading = title or heading
        if language == "python":
            found[heading] = found.get(heading, "") + code
    return found


def run(page, checks, replacements=(), only_checked=False):
    """Each section starts with the names that the first one left, and ends with its check."""
    found, first = sections(page), None
    assert checks.keys() <= found.keys(), f"{page} has examples under {list(found)}"
    for number, (heading, code) in enumerate(found.items()):
        if only_checked and heading not in checks:
            continue
        for old, new in replacements:
            code = code.replace(old, new)
        path = Path(f"example{number}.py").resolve()  # Triton reads a kernel's source from its file
        path.write_text(f"{code}\n{checks.get(heading, '')}\n")
        scope = dict(first or {"__name__": "__main__"})
        exec(compile(path.read_text(), path, "exec"), scope)
        first = first or scope
        print("ran", heading)
