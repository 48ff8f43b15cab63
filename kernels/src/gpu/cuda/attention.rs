//! Launches the tensor-core attention of `attention.cu`, for bf16 heads of 64 and 128.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

use cubecl::prelude::*;
use cudarc::driver::result::{self, function, module};
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::{DriverError, sys};

use crate::batch::Tile;
use crate::gpu::layers::attention::Attention;
use crate::gpu::layers::sight::{OWNERS, Sight};
use crate::gpu::matrix::BF16;
use crate::gpu::{F32, Failure, Matrix, fast};

const PATH: &str = "tensor cores for attention";

// As in `attention.cu`.
const THREADS: u32 = 128;
const ROWS: usize = 64;
const KEY_PARTS: usize = 2;

/// Whether tensor cores compute this layer on this device.
pub(in crate::gpu) fn serve(client: &Client, layer: Attention, dtype: ElemType) -> bool {
    super::is_cuda(client)
        && dtype == BF16
        && [64, 128].contains(&layer.head)
        && fast::trusted(client, PATH, [layer.head, layer.group], || check(client, layer))
}

/// All four kernels, on tiles that are not full and on more keys than their stages hold.
fn check(client: &Client, layer: Attention) -> Result<(), Failure> {
    let layer = Attention { kv_heads: 2, ..layer };
    for (queries, size, keys) in [(35, OWNERS, 140), (2, 1, 330)] {
        let tile = |first: usize| Tile {
            queries: first..queries.min(first + size),
            keys: (0..keys as u32).rev().filter(|key| key % 11 != first as u32 % 11).collect(),
            seen_by: (0..keys as u32)
                .map(|key| if key == 0 { !0 } else { key.wrapping_mul(0x9e37_79b9) })
                .collect(),
        };
        let mut tiles = Vec::from_iter((0..queries).step_by(size).map(tile));
        tiles.iter_mut().for_each(|tile| tile.seen_by.truncate(tile.keys.len()));
        let sights = [&Sight::of_queries(client, &tiles), &Sight::of_keys(client, &tiles, keys)];
        let (wide, narrow) = ([queries, 2 * layer.group * layer.head], [keys, 2 * layer.head]);
        let noise = |(seed, shape)| fast::noise(client, seed, shape, BF16);
        let (qkv, dy) = ([(1, wide), (2, narrow), (3, narrow)].map(noise), noise((4, wide)));
        let results = |is_twin: bool| {
            let out = [noise((5, wide)), fast::noise(client, 6, [queries, 2 * layer.group], F32)];
            match is_twin {
                true => layer.portable_forward(client, sights[0], &qkv, &out),
                false => forward(client, layer, sights[0], &qkv, &out),
            }
            let mut results = out.to_vec();
            if size > 1 {
                let inputs = [&qkv[0], &qkv[1], &qkv[2], &out[0], &out[1], &dy].map(Matrix::clone);
                let out = [(7, wide), (8, narrow), (9, narrow)].map(noise);
                let how = if is_twin { Attention::portable_gradients } else { gradients };
                layer.backward_by(how, client, sights, &inputs, &out);
                results.extend(out);
            }
            results
        };
        for (found, twin) in results(false).iter().zip(results(true)) {
            fast::compare(&found.read(client)?, &twin.read(client)?, 2e-2)?;
        }
    }
    Ok(())
}

/// As [`Attention::forward`].
pub(in crate::gpu) fn forward(
    client: &Client,
    layer: Attention,
    sight: &Sight,
    qkv: &[Matrix; 3],
    out: &[Matrix; 2],
) {
    // A lone query has too few rows to share out, so its warps share out the keys.
    let kernel = match sight.owners == 1 && layer.group <= 16 {
        true => Kernel {
            name: c"attend_alone",
            stages: if layer.head == 64 { 4 } else { 2 },
            blocks: 1,
        },
        false => Kernel::over_queries(c"attend", layer, sight),
    };
    kernel.launch(client, layer, sight, [&qkv.each_ref(), &out.each_ref()]);
}

pub(in crate::gpu) fn gradients(
    layer: Attention,
    client: &Client,
    [queries, keys]: [&Sight; 2],
    inputs: [&Matrix; 6],
    dq: &Matrix,
) -> [Matrix; 2] {
    Kernel::over_queries(c"query_gradients", layer, queries).launch(
        client,
        layer,
        queries,
        [&inputs, &[dq]],
    );
    let parts = [(); 2].map(|()| keys.parts(client, KEY_PARTS, layer.kv_heads * layer.head));
    let kernel = Kernel { name: c"key_gradients", stages: 2, blocks: 1 };
    kernel.launch(client, layer, keys, [&inputs, &parts.each_ref()]);
    parts
}

#[derive(Clone, Copy)]
struct Kernel {
    name: &'static CStr,
    /// In shared memory.
    stages: usize,
    /// For each tile and key head.
    blocks: usize,
}

impl Kernel {
    fn over_queries(name: &'static CStr, layer: Attention, sight: &Sight) -> Self {
        Self { name, stages: 2, blocks: (sight.owners * layer.group).div_ceil(ROWS) }
    }

    fn launch(
        self,
        client: &Client,
        layer: Attention,
        sight: &Sight,
        [read, written]: [&[&Matrix]; 2],
    ) {
        let Attention { kv_heads, group, head, scale } = layer;
        let read =
            Vec::from_iter([&sight.words.handle].into_iter().chain(read.iter().map(|x| &x.handle)));
        let written = Vec::from_iter(written.iter().map(|x| &x.handle));
        let grid = ((sight.tiles * self.blocks) as u32, kv_heads as u32, 1);
        let shared = (self.stages * ROWS * (4 * (head + 8) + 12)) as u32;
        let sizes = [kv_heads as u32, group as u32, self.blocks as u32, scale.to_bits()];
        super::call(client, PATH, [&read, &written], move |stream, at| {
            let module = compiled(head)?;
            let arguments = at.iter().map(|address| std::ptr::from_ref(address) as *mut c_void);
            let mut arguments = Vec::from_iter(arguments.chain([sizes.as_ptr() as *mut c_void]));
            // SAFETY: these are the kernel's parameters, and a sight names only rows of its matrices.
            let launched = unsafe {
                module::get_function(module, self.name.into()).and_then(|kernel| {
                    let most = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                    function::set_function_attribute(kernel, most, shared as i32)?;
                    result::launch_kernel(
                        kernel,
                        grid,
                        (THREADS, 1, 1),
                        shared,
                        stream,
                        &mut arguments,
                    )
                })
            };
            launched.map_err(|error| format!("{error:?}"))
        });
    }
}

/// The kernels for heads of this size, on the device whose context is current.
fn compiled(head: usize) -> Result<sys::CUmodule, String> {
    use sys::CUdevice_attribute::{
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
    };
    static MODULES: Mutex<BTreeMap<(i32, usize), usize>> = Mutex::new(BTreeMap::new());

    let (mut modules, mut device) = (MODULES.lock().unwrap_or_else(PoisonError::into_inner), 0);
    let words = |error: DriverError| format!("{error:?}");
    // SAFETY: a context is current, and the image is NVRTC's own.
    unsafe {
        sys::cuCtxGetDevice(&mut device).result().map_err(words)?;
        if let Some(&module) = modules.get(&(device, head)) {
            return Ok(module as sys::CUmodule);
        }
        let [major, minor] =
            [MAJOR, MINOR].map(|part| result::device::get_attribute(device, part).map_err(words));
        let source = format!("#define HEAD {head}\n{}", include_str!("attention.cu"));
        let image = super::nvrtc::compile(&source, (10 * major? + minor?) as u32)?;
        let module = module::load_data(image.as_ptr().cast()).map_err(words)?;
        modules.insert((device, head), module as usize);
        Ok(module)
    }
}
