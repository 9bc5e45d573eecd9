"""The parts of `pallas_call` and of `tritune.jax.pallas`. The lowering has a package of its own."""
