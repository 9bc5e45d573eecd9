"""Sources for the compiler, made without a GPU."""

import torch

from tritune import _triton
from tritune._compile_service import CompileClient
from tritune._library.settings import Settings

X = torch.zeros(64)


def source_of(kernel, *args, arch=90, **kwargs):
    return _triton.specialize(_triton.Code(kernel), _triton.Target(arch), args, kwargs).source


def compiled(source, **settings):
    with CompileClient(Settings(settings)) as client:
        return client.binary(source)
