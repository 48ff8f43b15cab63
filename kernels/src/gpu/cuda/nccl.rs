//! Sums over the GPUs of several processes, through NCCL.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock, OnceLock};

use cubecl::prelude::*;
use cudarc::driver::sys::CUstream;

use super::toolkit::{self, checked, functions};
use crate::gpu::{Failure, Matrix, fast};

const PATH: &str = "NCCL";

// From `nccl.h`.
const FLOAT32: i32 = 7;
const SUM: i32 = 0;

#[derive(Clone, Copy)]
#[repr(C)]
struct UniqueId([u8; 128]);

functions!(Functions {
    ncclGetUniqueId(*mut UniqueId);
    ncclCommInitRank(*mut *mut c_void, i32, UniqueId, i32);
    ncclAllReduce(u64, u64, usize, i32, i32, usize, CUstream);
});

static LIBRARY: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    let missing = || format!("it is missing; {}", toolkit::remedy(toolkit::NCCL));
    Functions::new(toolkit::load("libnccl.so.2").ok_or_else(missing)?.0)
});

/// This process's place among those that sum together.
pub struct Group(Arc<OnceLock<usize>>);

/// A process's news for the others: its bytes, or what went wrong.
pub type Message = Result<Vec<u8>, String>;

impl Group {
    /// Every process must call this. `gather` returns all their messages in order, and `rank` is this
    /// one's place among them. Either all get a group that has passed a trial sum, or none does.
    pub fn join<E>(
        client: Option<&Client>,
        rank: usize,
        mut gather: impl FnMut(Message) -> Result<Vec<Message>, E>,
    ) -> Result<Option<Self>, E> {
        let Some(client) = client.filter(|client| super::is_cuda(client)) else {
            return gather(Err("a rank is not on CUDA".into())).map(|_| None);
        };
        let group = Self(Arc::default());
        let outcome = match gather(unique_id())?.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(ids) => {
                let trial = group.try_out(client, &ids[0], rank, ids.len());
                let trial = trial.map(|()| Vec::new()).map_err(|failure| failure.to_string());
                gather(trial)?.into_iter().try_for_each(|trial| trial.map(drop))
            }
            Err(problem) => Err(problem),
        };
        Ok(fast::judge(client, PATH, [0; 2], outcome.map_err(Failure::Other)).then_some(group))
    }

    fn try_out(
        &self,
        client: &Client,
        id: &[u8],
        rank: usize,
        count: usize,
    ) -> Result<(), Failure> {
        let id = UniqueId(id.try_into().map_err(|_| "its id is damaged".to_owned())?);
        let own = |rank: usize| Vec::from_iter((0..64).map(|at| (at * (rank + 1)) as f32));
        let (x, place) =
            (Matrix::new(client, own(rank), [1, 64], crate::gpu::F32), Arc::clone(&self.0));
        super::call(client, PATH, [&[], &[&x.handle]], move |_, _| {
            let (nccl, mut communicator) =
                (LIBRARY.as_ref().map_err(String::clone)?, std::ptr::null_mut());
            // SAFETY: this device's context is current, and the call writes one pointer.
            unsafe {
                checked!(nccl.ncclCommInitRank(&mut communicator, count as i32, id, rank as i32))
            };
            place.get_or_init(|| communicator as usize);
            Ok(())
        });
        self.sum(client, &x);
        fast::compare(&x.read(client)?, &own(count * (count + 1) / 2 - 1), 0.0)
    }

    /// Replaces the f32 matrix `x` with its sum over the processes.
    pub fn sum(&self, client: &Client, x: &Matrix) {
        let (place, len) = (Arc::clone(&self.0), x.len());
        super::call(client, PATH, [&[&x.handle], &[&x.handle]], move |stream, at| {
            let nccl = LIBRARY.as_ref().map_err(String::clone)?;
            let communicator = *place.get().ok_or("its group was never joined")?;
            // SAFETY: the buffer holds so many f32.
            unsafe {
                checked!(nccl.ncclAllReduce(at[0], at[1], len, FLOAT32, SUM, communicator, stream))
            };
            Ok(())
        });
    }
}

fn unique_id() -> Message {
    let (nccl, mut id) = (LIBRARY.as_ref().map_err(String::clone)?, UniqueId([0; 128]));
    // SAFETY: the call writes one id.
    unsafe { checked!(nccl.ncclGetUniqueId(&mut id)) };
    Ok(id.0.into())
}
