//! Matrix products through cuBLASLt.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex, PoisonError};

use cubecl::prelude::*;
use cudarc::driver::result::malloc_sync;
use cudarc::driver::sys::CUstream;

use super::toolkit::{self, checked, functions};
use crate::gpu::matmul::{Form, Product};
use crate::gpu::matrix::BF16;
use crate::gpu::{F32, Failure, Matrix, fast};

type Object = *mut c_void;

/// `cublasLtMatmulHeuristicResult_t`, which begins with the algorithm.
type Algorithm = [u64; 12];

functions!(Functions {
    cublasLtCreate(*mut Object);
    cublasLtMatmulDescCreate(*mut Object, i32, i32);
    cublasLtMatmulDescSetAttribute(Object, i32, *const c_void, usize);
    cublasLtMatmulDescDestroy(Object);
    cublasLtMatrixLayoutCreate(*mut Object, i32, u64, u64, i64);
    cublasLtMatrixLayoutDestroy(Object);
    cublasLtMatmulPreferenceCreate(*mut Object);
    cublasLtMatmulPreferenceSetAttribute(Object, i32, *const c_void, usize);
    cublasLtMatmulAlgoGetHeuristic(
        Object, Object, Object, Object, Object, Object, Object, i32, *mut Algorithm, *mut i32,
    );
    cublasLtMatmul(
        Object, Object, *const f32, u64, Object, u64, Object, *const f32, u64, Object, u64, Object,
        *const Algorithm, u64, usize, CUstream,
    );
});

// From `cublasLt.h` and `library_types.h`.
const R_32F: i32 = 0;
const R_16BF: i32 = 14;
/// Unlike its relatives, this never rounds f32 factors to TF32.
const COMPUTE_32F: i32 = 68;
const DESC_TRANSA: i32 = 3;
const DESC_TRANSB: i32 = 4;
const DESC_EPILOGUE: i32 = 7;
const DESC_BIAS_POINTER: i32 = 8;
const EPILOGUE_BIAS: u32 = 4;
const PREF_MAX_WORKSPACE_BYTES: i32 = 1;
const PREF_REDUCTION_SCHEME_MASK: i32 = 3;
/// Partial sums are added in f32, and in a fixed order.
const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;

/// What NVIDIA recommends for Hopper.
const WORKSPACE: usize = 32 << 20;

static LIBRARY: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    let name = |major| {
        if cfg!(windows) {
            format!("cublasLt64_{major}.dll")
        } else {
            format!("libcublasLt.so.{major}")
        }
    };
    let found = toolkit::versions().find_map(|major| toolkit::load(&name(major)));
    Functions::new(
        found.ok_or_else(|| format!("it is missing; {}", toolkit::remedy(toolkit::BLAS)))?.0,
    )
});

/// Whether cuBLASLt computes this product on this device. It may have no kernel that adds a bias to
/// rows that are not aligned.
pub(in crate::gpu) fn serves(
    client: &Client,
    Product { factors: [a, _], bias, .. }: Product,
) -> bool {
    let dtype = a.dtype;
    super::is_cuda(client)
        && [F32, BF16].contains(&dtype)
        && bias.is_none_or(|bias| [a, bias].iter().all(|x| x.width().is_multiple_of(8)))
        && fast::trusted(client, "cuBLASLt", [dtype.size(), 0], || check(client, dtype))
}

/// Every form and option. The factors are square, so that a transposed one would still fit.
fn check(client: &Client, dtype: ElemType) -> Result<(), Failure> {
    LIBRARY.as_ref().map_err(String::clone)?;
    let [a, b] = [1, 2].map(|seed| fast::noise(client, seed, [48, 48], dtype));
    let bias = fast::noise(client, 3, [1, 48], dtype);
    for (form, bias, accumulates, result) in [
        (Form::Plain, None, false, dtype),
        (Form::LeftTransposed, None, true, F32),
        (Form::RightTransposed, Some(&bias), true, dtype),
    ] {
        let work = Product { factors: [&a, &b], form, bias, accumulates };
        let [found, twin] = [(); 2].map(|()| fast::noise(client, 4, [48, 48], result));
        product(client, work, &found);
        work.portable(client, &twin);
        fast::compare(
            &found.read(client)?,
            &twin.read(client)?,
            if result == F32 { 1e-5 } else { 1e-2 },
        )?;
    }
    Ok(())
}

/// cuBLASLt's matrices are in column order, so it reads ours transposed, and computes `outᵀ = bᵀ aᵀ`.
pub(in crate::gpu) fn product(client: &Client, product: Product, out: &Matrix) {
    let Product { factors: [a, b], form, bias, accumulates } = product;
    let call = Call {
        layouts: [b, a, out].map(|x| (if x.dtype == F32 { R_32F } else { R_16BF }, x.shape)),
        transposed: [Form::RightTransposed, Form::LeftTransposed]
            .map(|which| (form == which).into()),
        biased: bias.is_some(),
        beta: u8::from(accumulates).into(),
    };
    let read = [Some(b), Some(a), bias, accumulates.then_some(out)];
    let read = Vec::from_iter(read.into_iter().flatten().map(|x| &x.handle));
    super::call(client, "cuBLASLt", [&read, &[&out.handle]], move |stream, at| {
        call.run(stream, at)
    });
}

struct Call {
    /// The type and our shape of cuBLASLt's A, B and D.
    layouts: [(i32, [usize; 2]); 3],
    transposed: [i32; 2],
    biased: bool,
    beta: f32,
}

impl Call {
    /// `at` has the addresses of A and B, then of any bias, and last of D.
    fn run(&self, stream: CUstream, at: &[u64]) -> Result<(), String> {
        let lt = LIBRARY.as_ref().map_err(String::clone)?;
        let [handle, preference, workspace] = of_stream(lt, stream)?;
        let (handle, preference, out) = (handle as Object, preference as Object, at[at.len() - 1]);
        let (mut operation, mut layouts) = (null_mut(), [null_mut(); 3]);
        // SAFETY: the layouts describe the buffers at these addresses, and each attribute has its size.
        unsafe {
            let mut multiply = || {
                checked!(lt.cublasLtMatmulDescCreate(&mut operation, COMPUTE_32F, R_32F));
                for (attribute, value) in
                    [DESC_TRANSA, DESC_TRANSB].into_iter().zip(&self.transposed)
                {
                    checked!(lt.cublasLtMatmulDescSetAttribute(
                        operation,
                        attribute,
                        erased(value),
                        4
                    ));
                }
                if self.biased {
                    checked!(lt.cublasLtMatmulDescSetAttribute(
                        operation,
                        DESC_EPILOGUE,
                        erased(&EPILOGUE_BIAS),
                        4
                    ));
                    checked!(lt.cublasLtMatmulDescSetAttribute(
                        operation,
                        DESC_BIAS_POINTER,
                        erased(&at[2]),
                        8
                    ));
                }
                for (layout, &(dtype, [rows, width])) in layouts.iter_mut().zip(&self.layouts) {
                    checked!(lt.cublasLtMatrixLayoutCreate(
                        layout,
                        dtype,
                        width as u64,
                        rows as u64,
                        width as i64
                    ));
                }
                let ([a, b, d], mut best, mut found) = (layouts, Algorithm::default(), 0);
                checked!(lt.cublasLtMatmulAlgoGetHeuristic(
                    handle, operation, a, b, d, d, preference, 1, &mut best, &mut found
                ));
                if found == 0 {
                    return Err(format!("cuBLASLt has no algorithm for {:?}", self.layouts));
                }
                checked!(lt.cublasLtMatmul(
                    handle, operation, &1.0, at[0], a, at[1], b, &self.beta, out, d, out, d, &best,
                    workspace, WORKSPACE, stream
                ));
                Ok(())
            };
            let outcome = multiply();
            for layout in layouts.into_iter().filter(|layout| !layout.is_null()) {
                (lt.cublasLtMatrixLayoutDestroy)(layout);
            }
            (lt.cublasLtMatmulDescDestroy)(operation);
            outcome
        }
    }
}

/// A stream's handle, preference and workspace. They are never freed, since graphs name the workspace.
fn of_stream(lt: &Functions, stream: CUstream) -> Result<[u64; 3], String> {
    static STREAMS: Mutex<BTreeMap<usize, [u64; 3]>> = Mutex::new(BTreeMap::new());

    let mut streams = STREAMS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&known) = streams.get(&stream.addr()) {
        return Ok(known);
    }
    let (mut handle, mut preference) = (null_mut(), null_mut());
    // SAFETY: the stream's context is current, and each attribute has its size.
    let workspace = unsafe {
        let workspace = malloc_sync(WORKSPACE).map_err(|error| format!("{error:?}"))?;
        checked!(lt.cublasLtCreate(&mut handle));
        checked!(lt.cublasLtMatmulPreferenceCreate(&mut preference));
        let (most, schemes) = (erased(&WORKSPACE), erased(&REDUCTION_SCHEME_COMPUTE_TYPE));
        checked!(lt.cublasLtMatmulPreferenceSetAttribute(
            preference,
            PREF_MAX_WORKSPACE_BYTES,
            most,
            8
        ));
        checked!(lt.cublasLtMatmulPreferenceSetAttribute(
            preference,
            PREF_REDUCTION_SCHEME_MASK,
            schemes,
            4
        ));
        workspace
    };
    Ok(*streams.entry(stream.addr()).or_insert([handle as u64, preference as u64, workspace]))
}

fn erased<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}
