"""The harness that all benchmarks share: data sets, scratch stores, servers, timing and tables."""
