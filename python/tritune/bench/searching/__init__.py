"""The section `search`: large spaces, searched on the GPU from empty caches."""
