//! Benchmarks over every backend present.
