"""The kinds of bug that are planted. A kernel has the one that its constexpr BUG names."""

TAIL = "dropped tail"
TILE = "skipped tile"
MASK = "wrong mask"
STRAY = "stray write"
RACE = "race"
CLOBBER = "clobbered input"
KINDS = (TAIL, TILE, MASK, STRAY, RACE, CLOBBER)

# Not planted through BUG: a config whose tile sizes the kernel was not written for.
ASSUMPTION = "broken assumption"
