"""Arrays go through a kernel that does nothing, so what is saved is what the kernel saw."""

import io
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from .support import host_call, refusal, tritune

pytestmark = pytest.mark.usefixtures("compile_once")

NATIVE = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
EXTRA = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
FLOATS = EXTRA | {"f16": np.float16, "f32": np.float32, "f64": np.float64}


@pytest.fixture
def idle():
    return host_call({"": "void k(const tritune_program *p, void *x) {}"}, "pointer")


def through(call, array, *flags, **options):
    tritune("run", call, "--inout", array, "--save", "out.npy", *flags, **options)
    return np.load("out.npy")


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def header(shape, descr="<f4"):
    return f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}"


@pytest.mark.parametrize("dtype", NATIVE)
def test_every_layout_gives_the_same_buffer(idle, dtype):
    clean = (
        np.random.default_rng(0).random((3, 4, 5)) * 127 // 1 % (2 if dtype == "?" else 128)
    ).astype(dtype)
    swapped = clean.astype(clean.dtype.newbyteorder(">"))
    for array, version in [
        (clean, (1, 0)),
        (np.asfortranarray(clean), (2, 0)),
        (swapped, (3, 0)),
        (np.asfortranarray(swapped), (1, 0)),
    ]:
        Path("x.npy").write_bytes(npy(array, version))
        saved = through(idle, "x.npy")
        assert saved.flags.c_contiguous
        np.testing.assert_array_equal(saved, clean, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (1,) * 16])
def test_odd_shapes(idle, shape):
    array = np.full(shape, 7, np.float32)
    np.testing.assert_array_equal(through(idle, "-", input=npy(array)), array, strict=True)


@pytest.mark.parametrize("name", EXTRA)
def test_ml_dtypes_keep_their_type_and_bits(idle, name):
    array = np.linspace(-4, 4, 12).astype(EXTRA[name]).reshape(3, 4)
    np.save("x.npy", array)
    np.testing.assert_array_equal(through(idle, "x.npy").view(EXTRA[name]), array)
    assert f"is {name}:3x4" in refusal("run", idle, "--inout", "x.npy", "--expect", "i32:1")


def test_a_file_can_be_viewed_as_another_type(idle):
    np.save("x.npy", np.array([0x3C00, 0xC000], np.uint16))
    assert through(idle, "f16:x.npy").tolist() == [1, -2]
    assert "sizes differ" in refusal("run", idle, "--inout", "f32:x.npy")


def test_other_writers_headers(idle):
    text = '{ "shape": (2L, 1L), "fortran_order": False,"descr":"<i2" }\n'
    Path("a:b").write_bytes(with_header(text, b"\1\0\2\0"))
    assert through(idle, "a:b").tolist() == [[1], [2]]


@pytest.mark.parametrize("name", FLOATS)
def test_random_floats_are_the_same_normal_numbers_rounded(idle, name):
    exact = through(idle, "f64:100x200")
    assert abs(exact.mean()) < 0.03 and abs(exact.std() - 1) < 0.03
    rounded = through(idle, f"{name}:100x200").view(FLOATS[name]).astype(np.float64)
    info = ml_dtypes.finfo(FLOATS[name])
    error = np.maximum(abs(exact) * float(info.eps), float(info.smallest_subnormal)) / 2
    assert (abs(rounded - exact) <= error).all()


def test_fills_and_seeds(idle):
    first = through(idle, "i32:4096")
    assert set(first) == set(range(128))
    assert (through(idle, "i32:4096:random", "--seed", "0") == first).all()
    assert (through(idle, "i32:4096", "--seed", "1") != first).any()
    assert set(through(idle, "bool:64").view(np.uint8)) == {0, 1}
    assert not through(idle, "f32:64:zeros").any()


def test_each_buffer_has_its_own_random_data():
    call = host_call({"": "void k(const tritune_program *p, void *x, void *y) {}"})
    tritune("run", call, "--in", "f32:9", "--save", "x.npy", "--in", "f32:9", "--save", "y.npy")
    assert not set(np.load("x.npy")) & set(np.load("y.npy"))


def npz():
    file = io.BytesIO()
    np.savez(file, x=np.ones(3))
    return file.getvalue()


UNUSABLE = {
    "is empty": b"",
    "not a .npy file": b"1.0,2.0,3.0\n",
    ".npz": npz(),
    "Python objects": npy(np.array([None, 1])),
    "structured": npy(np.zeros(2, [("a", "f4"), ("é中", "i4")]), (3, 0)),
    "complex": npy(np.zeros(2, np.complex64)),
    "strings": npy(np.array(["abc"])),
    "dates": npy(np.zeros(2, "M8[s]")),
    "dtype '<f16'": with_header(header((1,), "<f16"), bytes(16)),
    "needs 400 bytes of data, and it has 399": npy(np.ones(100, np.float32))[:-1],
    "truncated inside": npy(np.ones(3))[:40],
    "version 4.0": b"\x93NUMPY\4\0" + bytes(100),
    "header of 4294967295 bytes": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "damaged": with_header(header((-1,))),
    "damaged .npy header": with_header("{'descr': '<f4'}"),
    "more than 16 dimensions": npy(np.ones((1,) * 17)),
    "too large": with_header(header((2**40, 2**40))),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_file_is_refused_by_cause(idle, cause):
    Path("x.npy").write_bytes(UNUSABLE[cause])
    message = refusal("run", idle, "--inout", "x.npy", "--save", "out.npy")
    assert "x.npy" in message and cause in message
    assert cause in refusal("run", idle, "--inout", "-", "--save", "out.npy", input=UNUSABLE[cause])


def test_no_damage_to_a_header_crashes(idle):
    whole, random = npy(np.ones((2, 3), np.float32)), np.random.default_rng(1)
    for at in range(0, 70, 2):
        assert "truncated" in refusal("run", idle, "--in", "-", input=whole[: at + 1])
        damaged = whole[:at] + bytes([random.integers(128, 256)]) + whole[at + 1 : -1]
        assert refusal("run", idle, "--in", "-", input=damaged).startswith("tritune: -")


def test_arrays_that_cannot_fit_are_refused_before_they_are_read(idle):
    assert "exceed the device's memory" in refusal("run", idle, "--in", "f32:1000000x1000000x100")
    huge = with_header(header((2**50,)))
    assert "exceed the device's memory" in refusal("run", idle, "--in", "-", input=huge)
    assert "not a .npy file" in refusal("run", idle, "--in", "/dev/zero")
    assert "Is a directory" in refusal("run", idle, "--in", ".")
