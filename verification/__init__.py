"""Reference solutions, verification cases and benchmarks."""
