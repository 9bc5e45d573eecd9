"""The `evidence` section: how often the checks reject a right config, and pass a wrong one."""
