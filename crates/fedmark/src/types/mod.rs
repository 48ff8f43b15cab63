//! The values that every other module speaks of: errors, money, text, hashes, keys and passages.

mod error;
mod fault;
mod hash;
mod keys;
mod kind;
mod money;
mod passage;
mod period;
mod text;

pub use error::*;
pub use fault::*;
pub(crate) use hash::*;
pub use keys::*;
pub use kind::*;
pub use money::*;
pub use passage::*;
pub(crate) use period::*;
pub(crate) use text::*;

/// A field that is added to a stored format is left out while this holds.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
