"""The process's one compile service, which PyTorch's and JAX's kernels share.

`client` turns Triton sources into binaries, from the store or else as jobs. `scheduler` decides
when each job runs, and `pool` in which child. `children` are the handles of the forked processes,
`serving` is what those run, and `link` joins the two. `fresh` spares a large program the fork.
`failures` says which failures are final, and `usage` what a job has cost.
"""

from .client import CompileClient, find_stored

__all__ = ["CompileClient", "find_stored"]
