"""Makes PyTorch and Triton take the stand-in libcuda for a GPU, so that the benchmark's own code
runs. Triton really compiles and tunes. Tensors are on the CPU, times are made up, and of the
kernels only `count` and `add` have an effect, through twins in C.
"""

import contextlib
import ctypes
import os
import time
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

import tritune
import twins  # noqa: F401
from tritune.bench.workloads import Workload

cuda = ctypes.CDLL("libcuda.so.1")
ctypes.CDLL(os.environ["STANDIN_TWINS"]).install(byref(c_void_p.in_dll(cuda, "standin")))
device, context = tritune.devices()[0], c_void_p()
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxPushCurrent_v2(context)


def on_cpu(make):
    return lambda *args, device=None, **kwargs: make(*args, **kwargs)


def mem_get_info():
    free, total = c_size_t(), c_size_t()
    cuda.cuCtxPushCurrent_v2(context)
    assert cuda.cuMemGetInfo_v2(byref(free), byref(total)) == 0
    cuda.cuCtxPopCurrent_v2(byref(c_void_p()))
    return free.value, total.value


class Event:
    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        self.time = time.perf_counter()

    def elapsed_time(self, end):
        return 5 + (end.time - self.time) * 1e3


def load_binary(name, image, shared, ordinal):
    module, function = c_void_p(), c_void_p()
    assert cuda.cuModuleLoadDataEx(byref(module), image, 0, None, None) == 0
    assert cuda.cuModuleGetFunction(byref(function), module, name.encode()) == 0
    cuda.cuFuncSetAttribute(function, 8, shared)
    return module.value, function.value, 32, 0, 1024


def launch(x, y, z, stream, function, packed, metadata, enter, leave, *args):
    values = [c_void_p(arg.data_ptr() if torch.is_tensor(arg) else arg) for arg in args]
    params = (c_void_p * len(values))(*map(ctypes.addressof, values))
    block = 32 * packed[0]
    assert cuda.cuLaunchKernel(c_void_p(function), x, y, z, block, 1, 1, 0, None, params, None) == 0


for name in ("empty", "full", "rand"):
    setattr(torch, name, on_cpu(getattr(torch, name)))
torch.Tensor.to = lambda tensor, device: tensor.clone()
vars(torch.cuda).update(
    synchronize=lambda: None,
    mem_get_info=mem_get_info,
    current_stream=lambda: SimpleNamespace(cuda_stream=0),
    get_device_properties=lambda _: SimpleNamespace(L2_cache_size=1024),
    Event=Event,
    _sleep=lambda cycles: None,
    CUDAGraph=lambda: SimpleNamespace(replay=lambda: None),
    graph=contextlib.nullcontext,
)
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: triton.testing.do_bench,
        get_empty_cache_for_benchmark=lambda: None,
        clear_cache=lambda _: None,
        launcher_cls=lambda *_: launch,
        utils=SimpleNamespace(
            load_binary=load_binary,
            get_device_properties=lambda _: {"max_shared_mem": device.max_shared_bytes},
        ),
    )
)
if not os.getenv("STANDIN_CHECKS_WORKLOADS"):
    Workload.make_check = lambda *_: lambda output: None
