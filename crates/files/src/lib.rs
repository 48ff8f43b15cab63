//! Settings with overrides, record files and atomic writes.
