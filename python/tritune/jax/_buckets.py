"""The key of a call whose kernel has buckets. Any other call is a problem of its own."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _native, _triton
from ._primitive import Site
from ._process import current_settings

OWN_SETTINGS = ("buckets", "background")


class Key(NamedTuple):
    """What the calls that share a tuning have in common."""

    values: tuple[str, ...]
    """Those of the decorator's `key`. A bucketed size is the end of its range."""
    bucketed: tuple[str, ...]

    def text(self, code: _triton.Code, site: Site) -> str:
        types = " ".join(each.dtype.name for each in [*site.operands, *site.results])
        parts = [*self.values, types, f"code {code.digest[:16]}"]
        if site.aliases:
            parts.append(f"aliases {dict(site.aliases)}")
        if site.batch:
            parts.append(f"vmap {list(site.batch.sizes)}")
        return ", ".join(parts)


def read_key(tuner: Any, name: str, values: Mapping[str, Any]) -> tuple[Key | None, dict[str, str]]:
    """The key, if a bucket applies, and the attributes that give the call its kernel's settings."""
    given = getattr(tuner, "_settings", {})
    own = {setting: given[setting] for setting in OWN_SETTINGS if given.get(setting) is not None}
    settings = current_settings(**own)
    attributes = {"background": settings["background"]} if "background" in own else {}
    names: Sequence[str] = [each for each in tuner.keys if each in values] if tuner else ()
    rules = settings.buckets_of(name)
    sizes = [each for each in names if type(values[each]) is int and values[each] < 2**63]
    bucketed = tuple(each for each in sizes if each in rules)
    if not bucketed:
        return None, attributes
    ends = {each: _native.bucket_of(values[each], rules[each])[1] for each in bucketed}
    texts = tuple(f"{each}={_triton.describe(ends.get(each, values[each]))}" for each in names)
    return Key(texts, bucketed), attributes | {"buckets": settings["buckets"]}
