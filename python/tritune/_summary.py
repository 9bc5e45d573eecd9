"""What became of every kernel that this process has met."""

import gc
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ._library.report import Report, aligned, printable

_MESSAGE_WIDTH, _MOST_REMARKS = 300, 200


@dataclass
class _Kernel:
    tuner: str = ""
    choices: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    remarks: dict[str, dict[str, None]] = field(default_factory=dict)
    """Each remark's configs."""

    def remark(self, text: str, config: str = "") -> None:
        text = printable(text)
        if len(text) > _MESSAGE_WIDTH:  # a compiler's message has its cause last
            text = f"{text[: _MESSAGE_WIDTH // 2]} ... {text[-_MESSAGE_WIDTH // 2 :]}"
        if text in self.remarks or len(self.remarks) < _MOST_REMARKS:
            self.remarks.setdefault(text, {}).update(dict.fromkeys(filter(None, [config])))


_kernels: dict[str, _Kernel] = {}
_lock = threading.RLock()


def _name(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}"


def _kernel(function: Any, seconds: float) -> _Kernel:
    kernel = _kernels.setdefault(_name(function), _Kernel())
    kernel.seconds += seconds
    return kernel


def note_variant(function: Any, seconds: float) -> None:
    """Code was compiled or loaded for a launch."""
    with _lock:
        _kernel(function, seconds)


def note_tuning(function: Any, report: Report | None, seconds: float) -> None:
    with _lock:
        kernel = _kernel(function, seconds)
        kernel.tuner = "tritune"
        kernel.choices[report.choice if report and report.winner else "failed"] += 1
        if report is None:
            return
        for outcome in report.outcomes:
            is_for_later = report.choice == "interim" and outcome.verdict == "not reached"
            if outcome.verdict != "passed" and not is_for_later:
                cause = ": ".join(filter(None, [outcome.verdict, outcome.message]))
                kernel.remark(cause, printable(outcome.description))
        for note in report.notes:
            kernel.remark(f"note: {note}")


def note_left(function: Any, reason: str, seconds: float = 0) -> None:
    """Triton timed a config, or is about to run the kernel."""
    with _lock:
        kernel = _kernel(function, seconds)
        kernel.tuner = "Triton"
        kernel.remark(f"left to Triton: {reason}")


def note_left_to_inductor(function: Any, reason: str) -> None:
    """A graph has taken the kernel's source. Its other launches may still be tritune's."""
    with _lock:
        kernel = _kernel(function, 0)
        kernel.tuner = kernel.tuner or "Inductor"
        kernel.remark(f"left to Inductor: {reason}")


def _unreached() -> dict[str, _Kernel]:
    """The autotuners that have launched without passing through tritune."""
    kind = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
    found: dict[str, _Kernel] = {}
    for value in gc.get_objects() if kind else ():
        if kind and issubclass(type(value), kind) and "best_config" in vars(value):
            own = type(value) is not kind and not hasattr(value, "_run_own")
            tuner = type(value).__name__ if own else "Triton"
            kernel = _Kernel(tuner, seconds=getattr(value, "bench_time", 0))
            kernel.remark(
                "not reached: it ran without patch_triton()"
                + (", or its class chose a config without timing any" if own else "")
            )
            found[_name(value.base_fn)] = kernel
    return found


def has_kernels() -> bool:
    return bool(_kernels or _unreached())


def summary() -> str:
    """A table of every kernel met so far: who tuned it, how its configs were chosen and the time
    that it cost. Below a kernel are its configs that were rejected or not reached, and why."""
    unreached = _unreached()
    with _lock:
        kernels = sorted((unreached | _kernels).items(), key=lambda item: -item[1].seconds)
        total = sum(kernel.seconds for _, kernel in kernels)
        rows = [("kernel", "tuned by", "choices", "seconds")]
        below: list[list[str]] = [[]]
        for name, kernel in kernels:
            choices = ", ".join(f"{n} {choice}" for choice, n in kernel.choices.items())
            rows.append((printable(name), kernel.tuner or "-", choices, f"{kernel.seconds:.2f}"))
            below.append([])
            for text, configs in kernel.remarks.items():
                below[-1] += [f"  {text}", *(f"    {config}" for config in configs)]
    lines = [f"tritune: {len(kernels)} kernel{'s' * (len(kernels) != 1)}, {total:.2f} s"]
    for line, remarks in zip(aligned(rows, "<<<>"), below, strict=True) if kernels else ():
        lines += [line, *remarks]
    return "\n".join(lines)
