"""inspect and compile, which need no device."""

import zlib
from pathlib import Path

import pytest

from .support import (
    BAD,
    BUFFERS,
    CALLS,
    GOOD,
    HOSTILE,
    as_json,
    cubin_only,
    cuda_call,
    cuda_launch,
    field,
    host_call,
    on_terminal,
    refusal,
    text,
    tritune,
)


def test_a_plain_call():
    call = as_json("inspect", CALLS / "add.call")
    assert (call["name"], call["metadata"], call["driver"]) == ("add", '{"layer": 3}', "cuda")
    (only,) = call["candidates"]
    assert only["compute_capability"] == 90 and only["image_bytes"] == 0
    assert [each["buffer"] for each in only["parameters"] if "buffer" in each] == [0, 1, 2]
    assert [each["value"] for each in only["parameters"] if "value" in each] == [1000]
    shown = text("inspect", CALLS / "add.call")
    assert '{"layer": 3}' in shown and only["kernel"] in shown and "i32 = 1000" in shown


@pytest.mark.parametrize(
    ("name", "fact"),
    [
        ("matmul_large_smem", "128 KiB shared memory"),
        ("matmul_cluster", "clusters of 2"),
        ("device_tma", "scratch per program"),
        ("host_tma", "shape [64,128], strides [128,1]"),
        ("zeroed_histogram", "bytes_to_zero 64"),
        ("matmul_autotuned", "candidate 4"),
        ("in_place_second", "overwrites input 1 (16 KiB)"),
    ],
)
def test_what_is_special_about_a_call_is_shown(name, fact):
    assert fact in text("inspect", CALLS / f"{name}.call")


def test_an_uncompressed_call_from_a_pipe():
    raw = zlib.decompress((CALLS / "add.call").read_bytes())
    assert as_json("inspect", "-", input=raw) == as_json("inspect", CALLS / "add.call")


@pytest.mark.usefixtures("ptxas")
def test_the_state_message():
    state = field(1, 2) + field(2, cuda_launch(code=cubin_only(90)))
    (only,) = as_json("inspect", "-", input=state)["candidates"]
    assert only["image_bytes"] == Path("k.cubin").stat().st_size
    assert "no source" in refusal("inspect", "-", "--source", "out.ptx", input=state)


def test_a_kernel_file():
    path = host_call({"": GOOD["fast"]}, metadata='{"BLOCK": 8}', kind="kernel")
    described = as_json("inspect", path)
    assert (described["kind"], described["metadata"]) == ("kernel", '{"BLOCK": 8}')
    assert text("inspect", path, "--source", "-") == GOOD["fast"]
    assert "not a call" in refusal("run", path, *BUFFERS)


def test_scalars_keep_their_values_and_json_stays_valid():
    scalars = {
        "bool=1": True,
        "i8=0xff": -1,
        "u16=0xffff": 65535,
        "i64=0x8000000000000000": -(2**63),
        "u64=0xffffffffffffffff": 2**64 - 1,
        "f16=0xc100": -2.5,
        "f16=0x7c00": "inf",
        "bf16=0x3fc0": 1.5,
        "f32=0x7fc00000": "nan",
        "f64=0x3fb999999999999a": 0.1,
    }
    (only,) = as_json("inspect", host_call({"": "void k() {}"}, ",".join(scalars)))["candidates"]
    assert [each["value"] for each in only["parameters"]] == list(scalars.values())


def test_any_metadata_is_valid_json_and_harmless_text():
    metadata = (
        bytes(range(256)) + b"\xed\xa0\x80\xf4\x90\x80\x80\xc0\xaf" + HOSTILE.encode() + b"\xe2"
    )
    Path("a.call").write_bytes(cuda_call(field(3, metadata) + field(4, HOSTILE.encode())))
    described = as_json("inspect", "a.call")
    assert bytes.fromhex(described["metadata_hex"]) == metadata
    assert described["name"] == HOSTILE and HOSTILE in described["metadata"]
    for shown in text("inspect", "a.call"), text("inspect", "a.call", "--json"):
        assert "é" in shown and not set(shown) & set("\0\x1b\x07\r\x7f\x9b\u202e")


def test_source_is_written_exactly():
    path = CALLS / "matmul_autotuned.call"
    assert "--candidate" in refusal("inspect", path, "--source", "k.ptx", status=2)
    assert "0 to 4" in refusal("inspect", path, "--candidate", "5", status=2)
    tritune("inspect", path, "--candidate", "3", "--source", "k.ptx")
    (third,) = as_json("inspect", path, "--candidate", "3")["candidates"]
    ptx = Path("k.ptx").read_bytes()
    assert len(ptx) == third["source_bytes"] and ptx in zlib.decompress(path.read_bytes())


def test_source_cannot_drive_a_terminal():
    Path("a.call").write_bytes(cuda_call(body="// \x1b[2J\nret;"))
    assert r"// \x1b[2J" in on_terminal("inspect", "a.call", "--source", "-")


@pytest.mark.usefixtures("ptxas")
@pytest.mark.parametrize("arch", [[], ["--arch", "sm_90"]])
def test_compile_puts_cubins_into_a_compressed_call(arch):
    tritune("compile", CALLS / "in_place_first.call", "-o", "out.call", *arch)
    assert zlib.decompress(Path("out.call").read_bytes()).count(b"\x7fELF") == 2
    before, after = (
        as_json("inspect", each) for each in (CALLS / "in_place_first.call", "out.call")
    )
    assert before["aliases"] == after["aliases"]
    for old, new in zip(before["candidates"], after["candidates"], strict=True):
        assert new["image_bytes"] > 0 and new["registers"] > 0
        assert (old["grid"], old["parameters"]) == (new["grid"], new["parameters"])


def test_a_compiled_call_runs_with_no_compiler():
    tritune("compile", host_call(GOOD), "-o", "out.call", "--no-cache")
    assert as_json("tune", "out.call", *BUFFERS, "--cc", "/missing")["choice"] == "tuned"


def test_compile_warns_of_a_candidate_that_fails():
    call = host_call({"fast": GOOD["fast"], "typo": BAD["typo"]})
    message = tritune("compile", call, "-o", "out.call").err
    assert "warning" in message and "nonsense" in message
    fast, typo = as_json("inspect", "out.call")["candidates"]
    assert fast["image_bytes"] > 0 and typo["image_bytes"] == 0


def test_a_rocm_call_shows_its_code_object(tmp_path):
    hsaco = CALLS.parent / "hsaco" / "spill_gfx942.hsaco"
    kernel = field(1, b"spill") + field(2, 1) + field(4, bytes(hsaco))
    launch = field(1, kernel) + field(5, field(1, b"")) + field(5, field(3, 7))
    path = tmp_path / "rocm.call"
    path.write_bytes(zlib.compress(field(1, launch)))
    call = as_json("inspect", path)
    (only,) = call["candidates"]
    assert (call["driver"], only["image_arch"]) == ("hip", "gfx942")
    assert (only["registers"], only["spill_bytes"]) == (64, 876)
    assert "image for gfx942" in text("inspect", path)
