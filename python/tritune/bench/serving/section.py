"""The order of the section's measurements. Each process has empty caches."""

from typing import Any

from ..children import Child
from ..libraries.sketches import farthest
from ..turns import Turns, Wanted

_SERVER = "serving.child.Server"
_PEER_SECONDS = 600


class Serving(Turns):
    section = "serving"

    def _server(self, name: str, contender: str) -> Child:
        return self._start([Wanted(name, _SERVER, name, {"contender": contender})])[0]

    def _measure(self, child: Child, name: str, method: str, **arguments: Any) -> Any:
        answer = self._ask(child, [name], method, _PEER_SECONDS, **arguments)
        if answer is not None:
            self._results.put(("serving", name), answer)
            self._results.say(f"serving, {name}: done")
        return answer

    def _choices(self) -> None:
        child = self._server("busy", "background")
        self._measure(child, "throughput", "work_while_tuning")
        busy = self._ask(child, ["busy"], "picks")
        child = self._server("idle", "buckets")
        idle = self._ask(child, ["idle"], "picks")
        if busy and idle:
            self._measure(child, "picks", "time_picks", pairs=list(zip(busy, idle, strict=True)))

    def _first_step(self, name: str, kind: str, method: str, **arguments: Any) -> Any:
        workload = "random_matmul" if self._options.quick else "model"
        (child,) = self._start([Wanted(name, kind, name, {"workload": workload})])
        return self._ask(child, [name], method, _PEER_SECONDS, **arguments)

    def _model(self) -> None:
        """Given no picks, Triton takes each kernel's first config."""
        ours = self._first_step("model", "serving.child.Model", "first_step")
        single = self._first_step(
            "single", "libraries.contenders.Single", "first_step_with", picks={}
        )
        if ours and single:
            distance = farthest(ours["results"], single["results"])[0]
            found = {
                "background": ours["seconds"],
                "single": single["seconds"],
                "distance": distance,
            }
            self._results.put(("serving", "model"), found)

    def run(self) -> None:
        try:
            for contender in ("background", "tritune", *["triton"] * self._options.peers):
                self._measure(self._server(contender, contender), contender, "serve")
            self._choices()
            self._model()
        finally:
            self.close()
