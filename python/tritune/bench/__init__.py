"""The benchmark: `python -m tritune.bench`. Its modules are no part of tritune's API."""
