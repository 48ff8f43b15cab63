//! Works on whole episodes side by side.

use std::sync::Mutex;
use std::thread;

use rayon::prelude::*;

use crate::Start;

pub(crate) const MOST_THREADS: usize = 1024;

/// How the episodes of a batch share the machine.
#[derive(Clone, Copy)]
pub(crate) enum Spread {
    /// They compute, and so take turns on the cores.
    Cores,
    /// Some wait on another process, and so each has a thread.
    Threads,
}

impl Spread {
    pub(crate) fn of(starts: &[Start]) -> Self {
        if starts.iter().any(Start::waits) { Self::Threads } else { Self::Cores }
    }

    /// Results keep the order of `items`.
    pub(crate) fn map<T: Send, R: Send>(
        self,
        items: Vec<T>,
        work: impl Fn(T) -> R + Send + Sync,
    ) -> Vec<R> {
        if let Self::Cores = self {
            return items.into_par_iter().map(work).collect();
        }
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let threads = items.len().min(MOST_THREADS);
        let queue = Mutex::new(items.into_iter().zip(&mut results));
        let next = || queue.lock().ok()?.next();
        let drain = || std::iter::from_fn(next).for_each(|(item, slot)| *slot = Some(work(item)));
        thread::scope(|scope| {
            // If the system refuses a thread, the others do its share.
            (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, drain));
            drain();
        });
        drop(queue);
        results.into_iter().flatten().collect()
    }
}
