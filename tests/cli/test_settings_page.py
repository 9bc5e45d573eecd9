import ctypes
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_settings_page_is_the_librarys_table():
    build = Path(os.environ.get("TRITUNE_BUILD", ROOT / "build"))
    if b"__asan_init" in (build / "libtritune.so.0").read_bytes():
        pytest.skip("Python cannot load a library that is built with sanitizers")
    setting_at = ctypes.CDLL(str(build / "libtritune.so.0")).tritune_setting_at
    setting_at.restype = ctypes.POINTER(ctypes.c_char_p * 4)
    rows = []
    while setting := setting_at(ctypes.c_size_t(len(rows))):
        name, kind, default, meaning = (text.decode() for text in setting.contents)
        rows.append(f"| `{name}` | {kind.replace('|', ' or ')} | {default} | {meaning} |")
    page = (ROOT / "docs/settings.md").read_text().splitlines()
    assert [line for line in page if line.startswith("| `")] == rows
