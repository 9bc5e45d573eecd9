"""A tuning of a Triton kernel, for any front end.

A front end describes it as a `Request` of plain data and callables. A `Tuning` puts that to the
library, and returns a `Result` for the front end to apply. This folder knows no `Autotuner` and no
framework, and makes no verdict: the library does.
"""

from .locks import one_thread
from .request import Config, Request, Result
from .tuning import Tuning

__all__ = ["Config", "Request", "Result", "Tuning", "one_thread"]
