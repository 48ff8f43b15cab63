//! The fused layers of a decoder.
