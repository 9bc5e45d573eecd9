"""scripts/check_layers.py, on small trees that are compiled here."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_layers.py"
LAYERED = {
    "base/text.c": "int text(void) { return 1; }",
    "base/file.c": "int text(void); int file(void) { return text(); }",
    "backends/cublaslt/plan.c": "int file(void); int plan(void) { return file(); }",
    "api/entry.c": "int plan(void), limit = 3; int entry(void) { return plan(); }",
}


def build(root: Path, files: dict[str, str]) -> None:
    entries = []
    for name, text in files.items():
        source = root / "src" / name
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
        command = ["cc", "-o", name.replace("/", "-") + ".o", "-c", str(source)]
        subprocess.run(command, cwd=root, check=True)
        entries.append(
            {"directory": str(root), "command": shlex.join(command), "file": str(source)}
        )
    (root / "compile_commands.json").write_text(json.dumps(entries))


def faults(root: Path) -> list[str]:
    command = [sys.executable, str(SCRIPT), str(root), str(root / "src")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode != 0) == bool(done.stderr)
    return done.stderr.splitlines()


def test_uses_of_earlier_folders_pass(tmp_path: Path) -> None:
    build(tmp_path, LAYERED)
    assert faults(tmp_path) == []


def test_a_cycle_is_named_once_with_its_files_and_symbols(tmp_path: Path) -> None:
    planted = {
        "base/text.c": "int hash(void); int text(void) { return hash(); }",
        "base/hash.c": "int file(void); int hash(void) { return file(); }",
    }
    build(tmp_path, LAYERED | planted)
    assert faults(tmp_path) == [
        "cycle:",
        "  base/file.c uses base/text.c: text",
        "  base/text.c uses base/hash.c: hash",
        "  base/hash.c uses base/file.c: file",
    ]


def test_an_upward_use_of_a_function_or_a_variable_is_named(tmp_path: Path) -> None:
    planted = "extern int limit, entry(void); int save(void) { return entry() + limit; }"
    build(tmp_path, LAYERED | {"store/save.c": planted})
    assert faults(tmp_path) == ["upward use: store/save.c uses api/entry.c: entry, limit"]


def test_a_folder_that_is_not_listed_fails(tmp_path: Path) -> None:
    build(tmp_path, LAYERED | {"backends/other/other.c": "int other;"})
    (fault,) = faults(tmp_path)
    assert fault.startswith("unlisted folder: backends/other ")


def test_the_object_of_a_deleted_source_is_not_read(tmp_path: Path) -> None:
    build(tmp_path, LAYERED | {"base/old.c": "int entry(void); int old(void) { return entry(); }"})
    assert faults(tmp_path)
    (tmp_path / "src/base/old.c").unlink()
    assert faults(tmp_path) == []
    build(tmp_path, LAYERED)
    assert (tmp_path / "base-old.c.o").exists() and faults(tmp_path) == []


def test_a_source_without_an_object_fails(tmp_path: Path) -> None:
    build(tmp_path, LAYERED)
    (tmp_path / "api-entry.c.o").unlink()
    assert faults(tmp_path) == ["not built: api/entry.c has no object"]


def test_a_missing_build_fails(tmp_path: Path) -> None:
    assert "build first" in faults(tmp_path)[-1]
