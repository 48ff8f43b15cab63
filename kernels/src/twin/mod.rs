//! Each kernel as its definition reads: slow, on one thread and in f64. Tests compare the fast
//! forms with these, so they share no arithmetic with them.

pub mod advantage;
pub mod log_prob;
pub mod marginals;
