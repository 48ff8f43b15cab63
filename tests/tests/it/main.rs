//! Tests that cross crates. They share one binary, since each links burn.

mod kernels;
mod real_models;
