//! Differential privacy: a card's terms, the budget that they set, and exact noise.
//!
//! A release clips each of n rows to the range from 0 to `clip`, and rounds it to a millionth of that. The
//! sensitivity of the mean is then Δ = clip / n, and n is public.
//!
//! | Mechanism | Noise | Spend |
//! |---|---|---|
//! | Laplace | b = Δ / ε | ε adds up, and δ is 0 |
//! | Gaussian | σ = Δ / √(2ρ) | ρ adds up, and ε = ρ + 2√(ρ ln(1/δ)) |
//!
//! Public corpora and later corrections are left out of the rows. Nothing stops an operator from publishing
//! outside the ledger, or from releasing on a copy of it. Releases come after settlement, so the payment
//! rule's privacy term uses only the ε that a seller declares.

mod accountant;
mod noise;
mod terms;

pub use accountant::*;
pub(crate) use noise::*;
pub use terms::*;
