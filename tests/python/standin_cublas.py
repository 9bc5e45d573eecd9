"""Makes tritune take the stand-in cuBLASLt. Import it before PyTorch, whose own copy would win."""

import ctypes
import os
import shutil

from tritune import _native
from tritune._library.arrays import Buffer

# A copy, since the original would also be found under the name that PyTorch's needs.
ctypes.CDLL(shutil.copy(f"{os.environ['TRITUNE_BUILD']}/standin/libcublasLt.so.13", "./lt.so"))
call = _native.call_create("cuda", "first", None, b"")
_native.call_add_matmul(call, "1 = 0 @ 0, algorithm 1")
_native.call_tune(call, 0, [Buffer(address, 0, "f32", (1, 1)) for address in (16, 32)], [])
