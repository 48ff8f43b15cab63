//! Short programs that use one crate each.
