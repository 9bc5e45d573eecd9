"""scripts/reference.py and scripts/site_hooks.py, on small sources and on the project's own."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
reference = runpy.run_path(str(ROOT / "scripts/reference.py"))
hooks = runpy.run_path(str(ROOT / "scripts/site_hooks.py"))

HEADER = """/* The file. */
#define GUARD_H

/* ---- Part ---- */
int below_a_title(void);
/* Described. */
int described(int a,
              int b);
int below_another(void);
/* A remark. */

typedef void (*below_a_gap)(void *user);
/* A pair. */
typedef struct pair {
  int a; /* the first */
  int (*b)(void);
} pair;
"""


def undescribed(entries):
    return [entry.name for entry in entries if entry.is_undescribed]


def test_a_declaration_needs_a_comment_directly_above_it():
    entries = list(reference["header_entries"]("a.h", HEADER))
    assert undescribed(entries) == ["below_a_title", "below_another", "below_a_gap"]
    assert (entries[-1].name, entries[-1].description) == ("pair", "A pair.")


def test_a_public_python_name_needs_a_docstring(tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/__init__.py").write_text(
        '"""P."""\nfrom ._inner import Thing, f as bare\n__all__ = ["Thing", "bare"]\n'
    )
    (tmp_path / "p/_inner.py").write_text(
        "def f(): ...\ndef not_listed(): ...\nclass _Base:\n  def inherited(self): ...\n"
        'class Thing(_Base):\n  """A thing."""\n  field: int\n  def _own(self): ...\n'
    )
    entries = reference["Package"](tmp_path).module("p")
    assert undescribed(entries) == ["p.bare", "Thing.inherited"]


def test_the_reference_has_every_c_function():
    headers = "".join(header.read_text() for header in ROOT.glob("include/tritune/*.h"))
    functions = set(re.findall(r"(tritune_\w+)\(", reference["COMMENT"].sub("", headers)))
    assert len(functions) > 60
    assert functions <= {entry.name for entry in reference["c_entries"]()}


def test_links_out_of_docs_become_pages_and_broken_ones_stay(tmp_path):
    page = ROOT / "docs/reference-c.md"
    linked = []
    assert "](source/include/tritune/xla.h.md)" in hooks["convert"](page, linked)
    assert ROOT / "include/tritune/xla.h" in linked
    assert "](tutorial.md)" in hooks["convert"](ROOT / "README.md", [])
    (tmp_path / "a.md").write_text("[gone](../gone.md)")
    assert hooks["convert"](tmp_path / "a.md", []) == "[gone](../gone.md)"
