"""Runs triton_call and pallas_call on the CPU, with C in the place of the compiled kernel."""

import tritune
from tritune.jax import _primitive, _serialize, _vmap
from tritune.jax._pallas import variants


def host_call(declarations, *bodies, **options):
    """A call whose candidates run each of the bodies once. Its parameters are all pointers."""
    params = [tritune.Param("pointer", each.split("*")[1]) for each in declarations.split(", ")]
    candidates = []
    for body in bodies:
        source = f"void run(const tritune_program *p, {declarations}) {{ {body}; }}"
        kernel = tritune.Kernel("run", params, driver="host", source=source)
        candidates.append(tritune.Candidate(kernel, (1,), [None] * len(params), body))
    return tritune.Call("run", candidates, **options)


def substitute(monkeypatch, call):
    def serialize(name, metadata, configs, debug=False):
        if getattr(configs[0].source, "members", None):
            raise _vmap.OneByOne  # the C is written for one member
        return call.to_bytes()

    monkeypatch.setattr(_serialize, "serialize", serialize)
    for module in (_primitive, variants):
        monkeypatch.setattr(module, "require_platform", lambda *_: "cuda")
