"""What the decorators ask of CUDA and of HIP, as the stand-in records it. No kernel runs."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
READER = r"""
#include <stdio.h>
#include "standin/standin.h"
void capture(standin_state *s, standin_stream *stream) { s->captures = stream->capturing = true; }
const char *last(const standin_state *s) {
  static char text[1024];
  const standin_launch *l = &s->launch;
  const standin_tensor_map *m = &s->map;
  sprintf(text, "{'device': %d, 'grid': %u, 'threads': %u, 'cluster': %u, 'stream': %lu, "
          "'modules': %d, 'loads': %zu, "
          "'misuse': '%s', 'map': [%lu, %u, %u, [%lu, %lu], %lu, [%u, %u]]}",
          l->function.device, l->grid[0], l->block[0], l->cluster[0], (size_t)l->stream,
          s->live.modules, s->loads, s->misuse, (size_t)m->data, m->element, m->fill, m->shape[0],
          m->shape[1], m->strides[0], m->block[0], m->block[1]);
  return text;
}
"""
PRELUDE = """
    import ast, ctypes, json, torch, triton, tritune, twins
    from ctypes import byref, c_void_p
    from simple_kernels import *

    cuda, reader = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("./reader.so")
    standin = byref(c_void_p.in_dll(cuda, "standin"))
    reader.last.restype = ctypes.c_char_p
    devices, seen = tritune.devices(), []
    device, stream = 0, 0
    torch._C._cuda_getDevice = lambda: device
    torch._C._cuda_getCurrentRawStream = lambda _: stream
    torch.cuda.get_device_name = lambda index: devices[index].name

    def zeros(count, dtype):
        context, memory = c_void_p(), c_void_p()
        cuda.cuDevicePrimaryCtxRetain(byref(context), device)
        cuda.cuCtxPushCurrent_v2(context)
        assert cuda.cuMemAlloc_v2(byref(memory), ctypes.c_size_t(count * dtype.itemsize)) == 0
        cuda.cuCtxPopCurrent_v2(byref(context))
        array = (ctypes.c_char * (count * dtype.itemsize)).from_address(memory.value)
        return torch.frombuffer(array, dtype=dtype).zero_()

    def note(**facts):
        seen.append(ast.literal_eval(reader.last(standin).decode()) | facts)
"""
AS_ROCM = """
    torch.version.hip, devices = "6.4", tritune.devices("hip")
"""


@pytest.fixture
def recorded(python, build_dir):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", python.directory / "reader.so"]
    includes = [f"-I{ROOT / folder}" for folder in ("include", "src", "tests")]
    subprocess.run([*command, *includes], input=READER, text=True, check=True)

    def run(body, on_hip=False, first=""):
        env = {"LD_LIBRARY_PATH": str(build_dir / "standin"), "TRITUNE_ISOLATE": "0"}
        if on_hip:
            if not (build_dir / "forward").is_dir():
                pytest.skip("the C build had no HIP headers, so it made no libamdhip64")
            env["LD_LIBRARY_PATH"] += f":{build_dir / 'forward'}"
            env["FORWARD_WARP_SIZE"] = "64"
            body = AS_ROCM + body
        seen = json.loads(python(f"{first}{PRELUDE}{body}\n    print(json.dumps(seen))", env=env))
        assert not any(each["misuse"] for each in seen)
        return seen

    return run


def test_launches_follow_the_current_device_and_stream_and_keep_only_the_winner(recorded):
    body = """
    configs = [triton.Config({"BLOCK": 256}, num_warps=n, num_ctas=2) for n in (8, 2, 4)]
    kernel = tritune.autotune(configs, [])(add)
    for device, stream in ((0, 0), (1, devices[1].stream), (0, devices[0].stream)):
        x = zeros(1000, torch.float32)
        kernel[blocks](x, x, zeros(1000, torch.float32), 1000)
        note(wanted=[device, stream])
    """
    seen = recorded(body)
    assert [[each["device"], each["stream"]] for each in seen] == [each["wanted"] for each in seen]
    assert {(each["grid"], each["threads"], each["cluster"]) for each in seen} == {(8, 64, 2)}
    assert [each["modules"] for each in seen] == [1, 2, 2]


def test_arrays_choose_their_gpu_and_a_tensor_out_of_reach_is_refused(recorded):
    body = """
    from tritune._library.arrays import Moved
    device = 1
    x = zeros(1000, torch.float32)
    compiled = tritune.jit(add.fn)[(1,)](x, x, x, 1000, 256)
    far, context = Moved(x.__dlpack__(), (2, 1), x.data_ptr()), c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxPushCurrent_v2(context)
    candidate = tritune.Candidate(compiled.kernel, (7,), [None] * 3 + [1000])
    tritune.Call("add", [candidate]).launch(far, far, far)
    note()
    compiled.kernel.launch((9,), far, far, far, 1000)
    note()

    class OnSecond(torch.Tensor):
        get_device = lambda self: 1

    device, kernel = 0, tritune.jit(add.fn)
    kernel[(1,)](x, x, x, 1000, 256)
    try:
        kernel[(2,)](x, x.as_subclass(OnSecond), x, 1000, 256)
    except ValueError as error:
        note(error=str(error))
    """
    call, kernel, refused = recorded(body)
    assert [(each["device"], each["grid"]) for each in (call, kernel)] == [(1, 7), (1, 9)]
    assert "'y' is on cuda:1" in refused["error"] and refused["grid"] == 1


def test_a_descriptor_is_encoded_anew_at_each_launch(recorded):
    body = """
    from triton.tools.tensor_descriptor import TensorDescriptor
    kernel, x = tritune.autotune(TILES, [])(double_tiles), zeros(256 * 128, torch.bfloat16)
    for view, padding in ((x.view(256, 128)[:, :64], "zero"), (x.view(512, 64)[32:64], "nan")):
        source = TensorDescriptor.from_tensor(zeros(256 * 64, torch.bfloat16).view(-1, 64), [1, 64])
        kernel[(1,)](source, TensorDescriptor.from_tensor(view, [1, 64], padding))
        note(base=view.data_ptr(), rows=kernel.best_config.kwargs["ROWS"])
    """
    first, second = recorded(body)
    assert first["map"] == [first["base"], 9, 0, [64, 256], 256, [64, first["rows"]]]
    assert second["map"] == [second["base"], 9, 1, [64, 32], 128, [64, first["rows"]]]


def test_a_new_process_loads_only_the_winner_even_under_capture(recorded):
    body = """
    kernel, x = tritune.autotune(BLOCKS, [])(add), zeros(1000, torch.float32)
    out, stream = zeros(1000, torch.float32), devices[0].stream
    if tritune.store.totals().records:
        reader.capture(standin, c_void_p(stream))
    kernel[blocks](x, x, out, 1000)
    note(choice=kernel.report.choice)
    """
    (cold,), (warm,) = recorded(body), recorded(body)
    assert (cold["choice"], warm["choice"], warm["loads"]) == ("tuned", "stored", 1)


def test_pytorch_for_rocm_tunes_launches_and_stores_through_hip(recorded):
    body = """
    configs = [triton.Config({"BLOCK": 256, "waves_per_eu": 2}, num_warps=n) for n in (8, 2, 32)]
    kernel = tritune.autotune(configs, [])(add)
    device, stream = 1, devices[1].stream
    x = zeros(1000, torch.float32)
    compiled = kernel[blocks](x, x, zeros(1000, torch.float32), 1000)
    assert compiled.asm["hsaco"] == compiled.kernel.image and "gfx942" in compiled.asm["amdgcn"]
    verdicts = [outcome.verdict for outcome in kernel.report.outcomes]
    note(wanted=stream, choice=kernel.report.choice, verdicts=verdicts)
    """
    (cold,), (warm,) = recorded(body, on_hip=True), recorded(body, on_hip=True)
    assert (cold["choice"], warm["choice"], warm["loads"]) == ("tuned", "stored", 1)
    assert cold["verdicts"] == ["passed", "passed", "does not fit the device"]
    for each in (cold, warm):
        assert (each["device"], each["stream"], each["threads"]) == (1, each["wanted"], 128)


def test_an_array_in_rocm_memory_selects_its_device_and_is_told_the_stream(recorded):
    body = f"""
    class OnRocm:
        def __dlpack_device__(self):
            return 10, 1

        def __dlpack__(self, stream, max_version):
            told.append(stream)
            return memory.__dlpack__()

    device = 1
    image = open({str(ROOT / "tests/data/hsaco/add_gfx942.hsaco")!r}, "rb").read()
    params = ["pointer"] * 3 + ["i32"]
    kernel = tritune.Kernel("add", params, driver="hip", image=image, num_warps=4)
    memory = zeros(64, torch.float32)
    for stream in (None, devices[1].stream):
        told = []
        kernel.launch((3,), *[OnRocm()] * 3, 64, stream=stream)
        note(told=told, wanted=stream or 0)
    """
    for each in recorded(body, on_hip=True):
        assert (each["device"], each["stream"], each["threads"]) == (1, each["wanted"], 256)
        assert each["told"] == [each["wanted"]] * 3


def test_gpu_triton_describes_either_vendors_device(recorded):
    body = """
    from tritune import gpu_triton
    note(seen=[gpu_triton.get_arch_details(1), gpu_triton.get_compute_capability(1)])
    """
    assert recorded(body)[0]["seen"] == ["sm_90", 90]
    # The stand-in behind the forwarder is an NVIDIA GPU too, which would be found first.
    only_amd = """
    count = tritune._native.device_count
    tritune._native.device_count = lambda driver: count("hip" if driver == "hip" else "none")
    tritune._library.devices.gpu_driver.cache_clear()
    """
    assert recorded(only_amd + body, on_hip=True)[0]["seen"] == ["gfx942:sramecc+:xnack-", 94]
