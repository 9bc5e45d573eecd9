"""The process's one compile service, which PyTorch's and JAX's kernels share.

`client` turns Triton sources into binaries, from the store or else as jobs. `scheduler` decides
when each job runs, and in which child. `children` are the forked processes that run them.
"""

from .client import CompileClient, find_stored

__all__ = ["CompileClient", "find_stored"]
