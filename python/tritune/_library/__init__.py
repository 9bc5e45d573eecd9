"""The C library's objects as Python classes: kernels, calls, settings, devices, reports and errors.
This folder uses the extension and nothing else of the package, and imports no framework."""
