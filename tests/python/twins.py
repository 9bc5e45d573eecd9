"""Puts the host driver behind the decorators.

Triton really compiles each config, for sm_80, and the library really tunes and launches. What runs
is not Triton's code, but a C twin with the same parameters, on CPU tensors.
"""

import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import tritune

C_TYPES = {"pointer": "float *", "bool": "bool", "f32": "float", "f64": "double"}
C_TYPES |= {"f16": "uint16_t", "bf16": "uint16_t"}
C_TYPES |= {f"{s}{b}": f"{'u' * (s == 'u')}int{b}_t" for s in "iu" for b in (8, 16, 32, 64)}
EACH = "for (int i = p->id[0] * BLOCK; i < (p->id[0] + 1) * BLOCK && i < n; i++)"
BODIES = {"add": f"{EACH} out[i] = x[i] + y[i];", "total": f"{EACH} *out += x[i];"}


class OnCpu(torch.Tensor):
    is_cuda = False


torch._C._cuda_getDevice = lambda: 0
torch._C._cuda_getCurrentRawStream = lambda device: 0
torch.cuda.is_current_stream_capturing = lambda: False
torch.Tensor.is_cuda = torch.Tensor.is_cpu


class Twins:
    """A kernel that has no body in BODIES records its grid and the bits of its arguments."""

    record = np.zeros(256, np.uint64)

    def __init__(self, monkeypatch, arch="sm_80"):
        monkeypatch.setattr("tritune._torch.dlpack_device_type", 1)  # the CPU's
        limits = {"arch": arch, "warp_size": 32, "max_threads": 1024, "max_shared_bytes": 99_000}
        device = dataclasses.replace(tritune.devices("host")[0], **limits)
        monkeypatch.setattr("tritune._launching.open_device", lambda *_: device)
        monkeypatch.setattr("tritune._triton.lowering.Kernel", self._twin)
        monkeypatch.setattr("tritune._compiled._launched", {})
        monkeypatch.setattr("tritune._summary._kernels", {})

    def _twin(self, name, params, *, metadata, num_warps, **_):
        if name in BODIES:
            names = [param.name for param in params]
            constants = json.loads(metadata)["constants"]
            body = "".join(f"int {k} = {v}; " for k, v in constants.items()) + BODIES[name]
        else:
            names = [f"a{i}" for i in range(len(params))]
            values = ["p->count[0]", "p->count[1]", "p->count[2]", *names]
            body = f"uint64_t *to = (void *){self.record.ctypes.data}; *to++ = {len(values)};"
            body += "".join(f"*to = 0; __builtin_memcpy(to++, &{v}, sizeof {v});" for v in values)
        declared = "".join(f", {C_TYPES[p.type]} {n}" for p, n in zip(params, names, strict=True))
        source = f"void twin(const tritune_program *p{declared}) {{ {body} }}"
        kernel = tritune.Kernel("twin", params, driver="host", source=source, metadata=metadata)
        kernel.num_warps = num_warps
        return kernel

    @property
    def grid(self):
        return tuple(self.record[1:4].tolist())

    @property
    def arguments(self):
        return self.record[4 : 1 + int(self.record[0])].tolist()


class StockDriver:
    """A driver for Triton's own launcher. It runs nothing, and notes each launch's options."""

    FUNCTION = 0xF00

    def __init__(self, monkeypatch):
        self.launches = []
        self.utils = SimpleNamespace(
            load_binary=lambda *_: (None, self.FUNCTION, 32, 0, 1024),
            get_device_properties=lambda _: {"max_shared_mem": 99_000},
        )
        monkeypatch.setattr(triton.runtime.driver, "_active", self)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 80, 32)

    def get_benchmarker(self):
        return lambda call, quantiles: call() or [1.0] * len(quantiles)

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, packed, facts, enter, leave, *args):
            for hook in filter(None, (enter, leave)):
                hook(facts)
            self.launches.append(metadata)

        return launch
