"""Holds the handler's declarations against the header that jaxlib ships."""

import re
import subprocess
from pathlib import Path

import jax.ffi

OURS = Path(__file__).parents[2] / "src/xla/ffi.h"

# Our struct, XLA's, whether ours is all of it, and the fields ("ours:theirs" where they differ).
STRUCTS = [
    ("span", "ByteSpan", True, "ptr len"),
    ("version", "Api_Version", True, "major_version minor_version"),
    ("metadata", "Metadata", False, "api_version traits"),
    (
        "extension",
        "Metadata_Extension",
        True,
        "type:extension_base.type next:extension_base.next metadata",
    ),
    ("buffer", "Buffer", True, "dtype data rank dims"),
    ("buffers", "Args", True, "size types buffers:args"),
    ("buffers", "Rets", True, "size types buffers:rets"),
    ("attrs", "Attrs", True, "size types names attrs"),
    ("error_create", "Error_Create_Args", True, "message errc"),
    ("error_destroy", "Error_Destroy_Args", True, "error"),
    ("stream_get", "Stream_Get_Args", True, "ctx stream"),
    ("type_info", "TypeInfo", True, "deleter"),
    ("type_register", "Type_Register_Args", True, "name type_id type_info"),
    ("state", "State_Set_Args", True, "ctx stage type_id state"),
    ("state", "State_Get_Args", True, "ctx stage type_id state"),
    ("frame", "CallFrame", False, "extension_start api ctx stage args rets attrs"),
    (
        "api",
        "Api",
        False,
        "api_version XLA_FFI_Error_Create XLA_FFI_Error_Destroy XLA_FFI_Stream_Get",
    ),
    ("api", "Api", False, "XLA_FFI_Type_Register XLA_FFI_State_Set XLA_FFI_State_Get"),
]


def xlas_types():
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return dict(re.findall(r"XLA_FFI_DataType_(\w+) = (\d+)", header))


def test_every_type_of_xlas_has_its_number_and_a_size():
    ours = dict(re.findall(r"X\((\w+), (\d+), TRITUNE_", OURS.read_text()))
    assert {name for name, _ in xlas_types().items() - ours.items()} == {"INVALID", "TOKEN"}


def test_constants_sizes_and_offsets_are_xlas():
    lines = [
        '#include "xla/ffi/api/c_api.h"',
        f'#include "{OURS}"',
        "#define CONSTANT(name, value) static_assert(name == value, #name);",
        "TT_XLA_CONSTANTS(CONSTANT)",
    ]
    for ours, theirs, whole, fields in STRUCTS:
        ours, theirs = f"tt_xla_{ours}", f"XLA_FFI_{theirs}"
        lines.append(f"static_assert(sizeof({ours}) {'==' if whole else '<='} sizeof({theirs}));")
        for field in fields.split():
            a, b = field.split(":")[0], field.split(":")[-1]
            lines.append(f"static_assert(offsetof({ours}, {a}) == offsetof({theirs}, {b}));")
            lines.append(
                f"static_assert(sizeof((({ours} *)0)->{a}) == sizeof((({theirs} *)0)->{b}));"
            )
    command = [
        "g++",
        "-std=c++17",
        "-fpermissive",
        "-fsyntax-only",
        "-I",
        jax.ffi.include_dir(),
        "-x",
        "c++",
        "-",
    ]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
