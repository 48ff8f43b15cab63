//! Keeps rayon's threads awake through a run of short parallel operations.
//!
//! A decoding step is hundreds of them, with a little serial work between. Rayon's threads fall
//! asleep in those gaps, and waking one can take as long as the operation that it was wanted for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// A thread that finds no work for this long goes back to rayon. It also bounds the delay if a
/// thread takes up its watch in the middle of a job that `work` is waiting for.
const PATIENCE: Duration = Duration::from_millis(2);

/// Runs `work`, while the pool's other threads look for its jobs without sleeping.
pub(crate) fn during<T>(work: impl FnOnce() -> T) -> T {
    let (owner, done) = (thread::current().id(), AtomicBool::new(false));
    let watch = || {
        let mut worked = Instant::now();
        while thread::current().id() != owner && !done.load(Relaxed) && worked.elapsed() < PATIENCE
        {
            match rayon::yield_now() {
                Some(rayon::Yield::Executed) => worked = Instant::now(),
                _ => thread::yield_now(),
            }
        }
    };
    rayon::in_place_scope(|scope| {
        (1..rayon::current_num_threads()).for_each(|_| scope.spawn(|_| watch()));
        let result = work();
        done.store(true, Relaxed);
        result
    })
}
