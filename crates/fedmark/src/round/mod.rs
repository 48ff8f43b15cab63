//! The steps of a round, in order: admit, screen, value, then score, select and pay, then record.
//! Only the first reads and only the last writes.

pub(crate) mod admit;
pub(crate) mod payment;
pub(crate) mod record;
pub(crate) mod screen;
pub(crate) mod value;
