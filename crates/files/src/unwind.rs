//! Panics that a decoder raises on damaged input, which are reported as errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// What `decode` returns, or `None` if it panics. It must change nothing that outlives it.
pub(crate) fn catch<T>(decode: impl FnOnce() -> T) -> Option<T> {
    let before = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_CATCHING.set(before);
    outcome.ok()
}

/// Stops printing the panics that [`catch`] catches. The hook is global, so only a program sets it.
#[cfg(feature = "cli")]
pub(crate) fn silence_caught() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CATCHING.get() {
            print(info);
        }
    }));
}
