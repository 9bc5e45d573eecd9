"""What scripts/test-wheel runs. An argument names the C library that it expects to be on."""

import os
import sys

import numpy

import host_kernels
import tritune

library = os.confstr("CS_GNU_LIBC_VERSION")
assert sys.argv[1:] in ([], [library]), library
x, y = numpy.ones((2, 1000), "f")
bodies = host_kernels.RIGHT, host_kernels.SLOW, host_kernels.CRASHES
call = tritune.Call("scale", [host_kernels.candidate(1000, each, 64, each) for each in bodies])
call = tritune.Call.load(call.to_bytes())
report = call.tune(x, y)
assert [each.verdict for each in report.outcomes] == ["passed", "passed", "execution failed"]
call.launch(x, y)
assert (y == 2).all()
print(f"The wheel works under Python {sys.version.split()[0]} and {library}.")
