//! The crate as its callers meet it: real files in, values or messages out.

mod damage;
mod records;
mod settings;
mod writing;
