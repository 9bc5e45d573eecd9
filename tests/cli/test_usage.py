import re
from pathlib import Path

import pytest

from .support import BUFFERS, CALLS, GOOD, ROOT, as_json, host_call, refusal, text, tritune

COMMANDS = ["devices", "doctor", "inspect", "compile", "run", "tune", "report"]
COMMANDS += [f"cache {verb}" for verb in ("list", "show", "prune", "clear", "merge")]
COMMANDS += [f"bundle {verb}" for verb in ("inspect", "merge", "embed")]


def test_version_is_the_headers():
    header = (ROOT / "include/tritune/tritune.h").read_text()
    assert text("--version").split() == ["tritune", re.search('_VERSION "(.*)"', header)[1]]


def test_no_library_is_loaded_from_the_working_directory():
    for name in ("libc.so.6", "libm.so.6"):
        Path(name).write_text("not a library")
    assert text("--version").startswith("tritune ")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_works_whatever_else_is_wrong(command, monkeypatch):
    monkeypatch.setenv("TRITUNE_TIME_BUDGET", "soon")
    assert f"  {command} " in text("--help")
    shown = text(*command.split(), "--bogus", "--help")
    assert shown.startswith(f"Usage: tritune {command} ")
    assert max(map(len, shown.splitlines())) <= 100


def test_the_manual_names_every_flag_of_its_own():
    manual = (ROOT / "docs/cli.md").read_text()
    for command in COMMANDS:
        options = text(*command.split(), "-h").split("Options:")[1].split("Settings,")[0]
        for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", options, re.M):
            assert flag in manual


def test_every_setting_is_a_flag_that_takes_its_default():
    settings = text("tune", "--help").split("Settings,")[1]
    entries = re.findall(r"^  --(?:\[no-\])?([\w-]+)(.*?)(?=^  --|\Z)", settings, re.M | re.S)
    assert {"check", "time-budget", "l2", "cache-dir"} <= dict(entries).keys()
    flags = [
        f"--{name}={found[1]}"
        for name, rest in entries
        if (found := re.search(r"\[(\S+)\]$", rest))
    ]
    assert len(flags) > 20
    assert as_json("tune", host_call(GOOD), *BUFFERS, *flags)["choice"] == "tuned"


def test_flags_override_variables(monkeypatch):
    call = host_call(GOOD)
    monkeypatch.setenv("TRITUNE_FIRST_CONFIG", "1")
    assert as_json("tune", call, *BUFFERS)["choice"] == "first"
    assert as_json("tune", call, *BUFFERS, "--no-first-config")["choice"] == "tuned"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Usage:"),
        ("cache", "cache merge"),
        ("frobnicate", "unknown command 'frobnicate'"),
        ("cache frobnicate", "unknown command 'cache frobnicate'"),
        ("devices extra", "unexpected argument 'extra'"),
        ("devices --json=1", "--json takes no value"),
        ("devices --js", "unknown option --js"),
        ("inspect", "needs FILE"),
        ("compile a.call", "needs -o"),
        ("report", "needs -o"),
        ("run a.call --in", "--in needs a value"),
        ("run a.call --in --out f32:1", "--in needs a value"),
        ("run a.call --no-check=1", "takes no value"),
        ("run a.call --time-budget soon", "--time-budget"),
        ("run a.call --l2 tepid", "cold or warm"),
        ("run a.call --seed -1", "--seed takes a whole number"),
        ("run a.call --device x", "--device takes a whole number"),
        ("run a.call --in f33:4", "bf16"),
        ("run a.call --in f32:4x", "bad shape"),
        ("run a.call --in f32:4,4", "only :random or :zeros"),
        ("run a.call --in f32:99999999999x99999999999", "too large"),
        ("run a.call --in f32:1" + "x1" * 16, "more than 16 dimensions"),
        ("run a.call --out y.npy", "--save y.npy"),
        ("run a.call --save y.npy", "must follow"),
        ("run a.call --out f32:1 --save a --save b", "twice"),
        ("run a.call --out f32:1 --save a --out f32:1 --save ./a", "two outputs"),
        ("run a.call --in f32:1 --expect f32:1", "must follow --out or --inout"),
        ("run a.call --out f32:1 --out f32:1 --expect f32:1", "every written buffer"),
        ("tune . --in f32:1", "does not apply to a directory"),
        ("tune /dev/null --shard 0/2", "does not apply to a call"),
        ("tune . --shard 2/2", "from 0 to N-1"),
        ("tune . --shard 1", "I/N"),
        ("cache prune --older-than 30", "with a unit"),
        ("cache merge", "needs DIR"),
    ],
)
def test_wrong_usage(words, cause):
    assert cause in refusal(*words.split(), status=2)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("TRITUNE_MEMORY_CAP", "lots")
    assert "TRITUNE_MEMORY_CAP" in refusal("cache", "list", status=2)


def test_a_double_dash_ends_the_options():
    assert "cannot read --help" in refusal("inspect", "--", "--help")


def test_a_report_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "wb") as full:
        result = tritune("inspect", CALLS / "add.call", stdout=full, status=1)
    assert "No space left" in result.err


def test_devices_lists_the_host_and_says_why_cuda_is_missing(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    listed = as_json("devices")
    (host,) = listed["devices"]
    assert host["driver"] == "host" and host["cores"] > 0 and host["memory_bytes"] > 0
    reasons = {each["driver"]: each["reason"] for each in listed["unavailable"]}
    shown = text("devices")
    assert "host:0" in shown and reasons["cuda"].splitlines()[0] in shown


def test_python_hands_its_words_to_the_package_in_the_interpreter_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert "cannot run python3: No such file" in refusal("python", "train.py")
    for name in ("python3", "python"):
        Path(name).write_text(f'#!/bin/sh\nprintf "%s|" {name} "$@"\n')
        Path(name).chmod(0o755)
        shown = text("python", "train.py", "--help", "--", "a b")
        assert shown == f"{name}|-m|tritune|python|train.py|--help|--|a b|"
    assert text("python", "--help").startswith("Usage: tritune python ")
