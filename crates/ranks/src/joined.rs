//! Ranks that meet over MPI.
//!
//! Every exchange opens with a roll call, in which a rank gives the length of its message or says
//! that it is leaving. So an error anywhere ends the job in order: the first rank can still save, one
//! rank says why, and all exit with its code. A rank that is killed is the launcher's to notice.

use std::mem::ManuallyDrop;
use std::process::ExitCode;
use std::sync::OnceLock;

use files::cli::{self, Failure};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::{ALONE, Error, Message, Place, naming};

static PLACE: OnceLock<Place> = OnceLock::new();
/// Set by the roll call that ends the job. There is none after it.
static END: OnceLock<End> = OnceLock::new();

/// The first rank that failed or, if none did, the first that left.
#[derive(Clone, Copy)]
struct End {
    rank: usize,
    code: u8,
}

/// Where this process stands in its job.
pub fn place() -> Place {
    PLACE.get().copied().unwrap_or(ALONE)
}

/// Every rank's message, in their order.
pub fn gather<T: Message>(mine: T) -> Result<Vec<T>, Error> {
    if place().count == 1 {
        return Ok(vec![mine]);
    }
    let garbled = |error: postcard::Error| {
        Error::Message(format!("{error}; start the same build on every rank"))
    };
    let bytes = postcard::to_stdvec(&mine).map_err(garbled)?;
    let lengths = roll_call(bytes.len() as i64).map_err(|end| Error::Left(end.rank))?;
    let total = i32::try_from(lengths.iter().sum::<i64>())
        .map_err(|_| Error::Message("it passes the limit of 2 GiB; use a smaller batch".into()))?;
    let lengths = Vec::from_iter(lengths.into_iter().map(|length| length as i32));
    let starts = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
    let (starts, mut all) = (Vec::from_iter(starts), vec![0_u8; total as usize]);
    let mut parts = PartitionMut::new(&mut all[..], &lengths[..], &starts[..]);
    SimpleCommunicator::world().all_gather_varcount_into(&bytes[..], &mut parts);

    let read = |(&start, &length): (&i32, &i32)| {
        postcard::from_bytes(&all[start as usize..][..length as usize]).map_err(garbled)
    };
    starts.iter().zip(&lengths).map(read).collect()
}

/// Replaces each number with its sum over the ranks.
pub fn sum(numbers: &mut [f32]) -> Result<(), Error> {
    /// Bounds the copy that a reduction needs.
    const CHUNK: usize = 1 << 22;

    if place().count == 1 {
        return Ok(());
    }
    let lengths = roll_call(numbers.len() as i64).map_err(|end| Error::Left(end.rank))?;
    if lengths.iter().any(|&length| length != lengths[0]) {
        return Err(Error::Message("their models differ; give each the same settings".into()));
    }
    for chunk in numbers.chunks_mut(CHUNK) {
        let mine = chunk.to_vec();
        SimpleCommunicator::world().all_reduce_into(&mine[..], chunk, SystemOperation::sum());
    }
    Ok(())
}

/// Every rank's answer: a length, or the complement of the exit code of a rank that leaves.
fn roll_call(answer: i64) -> Result<Vec<i64>, End> {
    if let Some(&end) = END.get() {
        return Err(end);
    }
    let mut answers = vec![0; place().count];
    SimpleCommunicator::world().all_gather_into(&answer, &mut answers[..]);
    let leaving = answers.iter().enumerate().filter(|&(_, &answer)| answer < 0);
    let leaving = leaving.map(|(rank, answer)| End { rank, code: !answer as u8 });
    match leaving.min_by_key(|end| end.code == 0) {
        Some(end) => Err(*END.get_or_init(|| end)),
        None => Ok(answers),
    }
}

/// Runs the body of a command that ranks share, as one of them if a launcher started this process.
/// All exchanges must come from the calling thread.
pub fn run(body: impl FnOnce() -> Result<(), Failure>) -> ExitCode {
    if ["OMPI_COMM_WORLD_SIZE", "PMIX_RANK"].iter().all(|name| std::env::var_os(name).is_none()) {
        return cli::run(body);
    }
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        return cli::run(|| Err(Failure::other("MPI was started twice")));
    };
    // Finalising waits for every rank, so a panic must exit without it.
    let universe = ManuallyDrop::new(universe);
    let world = universe.world();
    let (rank, count) = (world.rank() as usize, world.size() as usize);
    PLACE.get_or_init(|| Place { rank, count, on_machine: world.split_shared(0).rank() as usize });
    cli::mute(rank > 0);

    let exit = cli::run(|| {
        let outcome = body();
        let own = outcome.as_ref().err().map_or(0, Failure::code);
        match roll_call(!i64::from(own)) {
            Err(End { rank: failed, code: code @ 1.. }) if failed != rank => {
                cli::mute(true);
                Err(Failure::new(code, Error::Left(failed)))
            }
            _ => outcome.map_err(|failure| {
                cli::mute(false);
                if rank == 0 { failure } else { Failure::new(own, naming(rank, failure)) }
            }),
        }
    });
    drop(ManuallyDrop::into_inner(universe));
    exit
}
