//! A build without MPI, whose only rank is this process.

#[cfg(feature = "cli")]
use files::cli::{self, Failure};

use crate::{ALONE, Error, Message, Place};

/// Where this process stands in its job.
pub fn place() -> Place {
    ALONE
}

/// Every rank's message, in their order.
pub fn gather<T: Message>(mine: T) -> Result<Vec<T>, Error> {
    Ok(vec![mine])
}

/// Replaces each number with its sum over the ranks.
pub fn sum(_numbers: &mut [f32]) -> Result<(), Error> {
    Ok(())
}

/// Runs the body of a command that ranks share. Several copies would each do all of it.
#[cfg(feature = "cli")]
pub fn run(body: impl FnOnce() -> Result<(), Failure>) -> std::process::ExitCode {
    cli::run(|| match std::env::var("OMPI_COMM_WORLD_SIZE") {
        Ok(count) if count != "1" => Err(Failure::input(format!(
            "this build cannot share work among {count} ranks; install it with `--features mpi`"
        ))),
        _ => body(),
    })
}
