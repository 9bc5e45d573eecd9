"""From a Triton kernel's variants to the sources that they compile from, and to a call's bytes."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import _triton
from .._library.kernel import Kernel
from . import _former, _search, _serialize
from ._arguments import Signature
from ._buckets import Key
from ._configs import Searched, Variant
from ._primitive import Arch, Site
from ._vmap import Batch, OneByOne


def _lower(
    source: _triton.Source,
    leaves: Sequence[Any],
    zeroed: dict[int, int],
    batch: Batch | None,
    binary: _triton.Binary,
) -> tuple[Kernel, list[Any]]:
    kernel, steps = _triton.lower(source, binary)
    if batch:
        buffers = [param for param in kernel.params if param.type in ("pointer", "descriptor")]
        pairs = zip(buffers, batch.arrays, strict=False)
        if any(array.is_shared and param.access != "read" for param, array in pairs):
            raise OneByOne
        ir = binary.texts.get("ttir", "") + binary.texts["ttgir"]
        if kernel.cooperative or not _triton.are_independent(ir):
            raise OneByOne
    args = _triton.fill_steps(steps, leaves, pointer=zeroed.get, base=lambda _: 0)
    return kernel, [value for _, value in args]


@dataclass(frozen=True)
class TritonContents:
    function: Any
    signature: Signature
    former_signature: Signature
    variants: list[Variant] | Searched
    name: str
    metadata: bytes
    arch: Arch
    debug: bool
    key: Key | None

    def _for_batch(
        self, source: _triton.Source, variant: Variant, batch: Batch
    ) -> tuple[_triton.Source, Variant]:
        strides = []
        for slot in self.signature.slots:
            if slot.type.startswith("*"):
                strides.append(batch.arrays[self.signature.leaves[slot.leaf]].strides)
            elif slot.rank and batch.arrays[self.signature.leaves[slot.leaf]].is_mapped:
                raise OneByOne  # a descriptor that is made on the host cannot be moved
        num_ctas = source.options.get("num_ctas", 1)
        placed = _triton.place_members(variant.grid, batch.sizes, strides, num_ctas)
        if not placed or _triton.is_overridden(source):
            raise OneByOne
        types = {number: batch.arrays[number].type for number in variant.zeroed}
        zeroed = {number: kind.size * kind.dtype.itemsize for number, kind in types.items()}
        return replace(source, members=placed[0]), variant._replace(grid=placed[1], zeroed=zeroed)

    def _config_maker(self, site: Site) -> Callable[[Variant], _serialize.Config]:
        code, target = _triton.Code(self.function), _serialize.find_target(self.arch, site.platform)
        signature, params = self.signature, self.function.params
        types = {p.name: signature.types.get(p.name, "constexpr") for p in params}

        def config_of(variant: Variant) -> _serialize.Config:
            options = {k: v for k, v in variant.options.items() if k in target.option_names}
            places = {(p.num,): variant.constants[p.name] for p in params if p.is_constexpr}
            constants = signature.constants | places
            source = _triton.Source(
                code, target, options | target.options, types, constants, signature.slots
            )
            if site.batch:
                source, variant = self._for_batch(source, variant, site.batch)
            lower = functools.partial(_lower, source, signature.leaves, variant.zeroed, site.batch)
            values = signature.leaves, signature.slots, variant.zeroed
            config = _serialize.Config(variant.description, source, variant.grid, values, lower)
            if not self.key:
                return config
            any_size = source.identity_for_any(self.key.bucketed)
            identity = _triton.digest(any_size, variant.description, repr(sorted(variant.zeroed)))
            return config._replace(key=self.key.text(code, site), keyed_identity=identity)

        return config_of

    def serialize(self, site: Site) -> bytes:
        config_of, variants = self._config_maker(site), self.variants
        if isinstance(variants, Searched):
            space, variant_at, key = variants
            if site.batch:  # the default config shows whether there is a batch to search for
                default = config_of(variant_at(space._default))
                _serialize.serialize(self.name, self.metadata, [default])
            problem = _search.Problem(self.name, space, lambda at: config_of(variant_at(at)), key)
            variants = list(map(variant_at, _search.choose(problem, site)))
        configs = list(map(config_of, variants))
        return _serialize.serialize(self.name, self.metadata, configs, self.debug)

    def former_names(self, site: Site, opaque: bytes) -> dict[str, str]:
        variants, former = self.variants, self.former_signature
        if isinstance(variants, Searched) or self.key:
            return {}
        is_same = former.slots == self.signature.slots and not site.batch
        if is_same or not _former.may_have_record(site, len(variants)):
            return {}
        config_of = replace(self, signature=former)._config_maker(site._replace(batch=None))
        scalars = _former.describe_scalars(former, self.signature, opaque)
        return _former.attributes(site, list(map(config_of, variants)), scalars)

    def sources(self, site: Site) -> Sequence[Any]:
        if isinstance(self.variants, Searched):
            return ()
        return [config.source for config in map(self._config_maker(site), self.variants)]

    def describe(self) -> str:
        """All but the function. The default config stands for those of a space."""
        known: object = self.variants
        if isinstance(self.variants, Searched):
            space, variant_at, key = self.variants
            known = space._parameters, key, variant_at(space._default)
        facts = self.name, self.metadata, self.arch, self.debug, *(self.key or ())
        return _triton.describe((self.signature, known, *facts))

    def identify(self) -> str:
        return _triton.digest(_triton.Code(self.function).digest, self.describe())
