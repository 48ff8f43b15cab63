//! Exact values of "a gold passage is in the top k".
