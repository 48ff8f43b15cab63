//! What only NVIDIA's cards have: NVRTC, cuBLASLt, attention on tensor cores, and NCCL. The
//! libraries are loaded at run time, so a build needs none of them.

pub(super) mod attention;
pub(super) mod blas;
pub mod nccl;
mod nvrtc;
mod toolkit;

use cubecl::cuda::{COMPILER, StreamCall};
use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments};
use cudarc::driver::{CudaContext, DriverError, sys};

use super::matmul::{Form, Product};
use super::matrix::BF16;
use super::{F32, Failure, Matrix, fast};

/// Whether the machine has NVIDIA's driver and a card for it.
pub fn is_present() -> bool {
    // SAFETY: this only loads NVIDIA's library, whose initialisers are sound to run.
    let has_driver = unsafe { sys::is_culib_present() };
    has_driver && CudaContext::device_count().is_ok_and(|count| count > 0)
}

/// Readies CubeCL for this card, or says what is missing. CubeCL itself would panic.
pub fn prepare(index: usize) -> Result<(), String> {
    // SAFETY: as above.
    if !unsafe { sys::is_culib_present() } {
        return Err("there is no NVIDIA driver; install one for CUDA 12 or 13".into());
    }
    let answers =
        |error: DriverError| format!("the NVIDIA driver answers {error}; check `nvidia-smi`");
    let count = CudaContext::device_count().map_err(answers)?;
    if index >= count as usize {
        return Err(format!("the NVIDIA driver shows {count} GPUs, numbered from 0; name one"));
    }
    if let old @ ..12 = driver_version() {
        return Err(format!("the NVIDIA driver is for CUDA {old}; install one for CUDA 12 or 13"));
    }
    // A GPU that is full, or held by another process alone, fails here.
    let (major, minor) =
        CudaContext::new(index).and_then(|card| card.compute_capability()).map_err(answers)?;
    if major < 8 {
        return Err(format!(
            "this card has compute capability {major}.{minor}, and CUDA needs 8.0 here; use device `wgpu`"
        ));
    }
    nvrtc::find()?;
    COMPILER.get_or_init(|| nvrtc::compile);
    Ok(())
}

/// Compiles and runs one small bf16 kernel, which shows that the driver, NVRTC and the headers fit.
pub fn probe(client: &Client) -> Result<(), String> {
    let [a, b] = [[1.0, 2.0], [3.0, 4.0]].map(|row| Matrix::new(client, row.into(), [1, 2], BF16));
    let out = Matrix::empty(client, [1, 1], F32);
    Product::new(&a, &b, Form::RightTransposed).portable(client, &out);
    out.read(client).and_then(|found| fast::compare(&found, &[11.0], 0.0)).map_err(|failure| {
        match failure {
            Failure::OutOfMemory => {
                "its memory is full; stop the program that `nvidia-smi` shows on it".into()
            }
            _ => {
                format!("a first kernel failed ({failure}); {}", toolkit::remedy(toolkit::COMPILER))
            }
        }
    })
}

/// The free bytes of a card.
pub fn free_memory(index: usize) -> Option<u64> {
    CudaContext::new(index).ok()?.mem_get_info().ok().map(|(free, _)| free as u64)
}

/// The newest major version of CUDA that the driver runs.
fn driver_version() -> i32 {
    let mut version = 0;
    // SAFETY: the driver is loaded, and the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    version / 1000
}

fn is_cuda(client: &Client) -> bool {
    client.name() == "cuda"
}

/// Queues `run` as if it were a kernel. It gets the stream, and the addresses of `read` and then of
/// `written`. Its error goes to whoever reads what it should have written.
fn call(
    client: &Client,
    name: &'static str,
    [read, written]: [&[&Handle]; 2],
    run: impl Fn(sys::CUstream, &[u64]) -> Result<(), String> + Send + Sync + 'static,
) {
    use cubecl::ir::attributes::BufferIOAttr::{ReadOnly, WriteOnly};

    let buffers = read.iter().map(|x| (x, ReadOnly)).chain(written.iter().map(|x| (x, WriteOnly)));
    let bind = |all: KernelArguments, (x, io): (&&Handle, _)| {
        all.with_buffer_io((*x).clone().binding(), io)
    };
    let call = Box::new(StreamCall { name, run: Box::new(run) });
    client.launch(call, CubeCount::new_single(), buffers.fold(KernelArguments::new(), bind));
}
