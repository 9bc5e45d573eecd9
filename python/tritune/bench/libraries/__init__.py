"""The section on real kernel libraries: their first step, with and without `patch_triton()`."""
