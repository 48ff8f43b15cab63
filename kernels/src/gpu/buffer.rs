//! Slices on their way to a GPU and back.

use bytemuck::NoUninit;
use cubecl::bytes::Bytes;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::Failure;

/// 32-bit words on a GPU.
pub(super) struct Buffer {
    pub(super) handle: Handle,
    pub(super) len: usize,
}

impl Buffer {
    /// Copies `data`, which must fill one or more whole words.
    pub(super) fn new<T: NoUninit + Send + Sync>(
        client: &Client,
        data: &[T],
    ) -> Result<Self, Failure> {
        check_size(client, size_of_val(data))?;
        Ok(Self::owning(client, data.to_vec()))
    }

    /// As [`Self::new`], for data no larger than a buffer that the device already holds.
    pub(super) fn owning<T: NoUninit + Send + Sync>(client: &Client, data: Vec<T>) -> Self {
        Self { len: size_of_val(&data[..]) / 4, handle: client.create(Bytes::from_elems(data)) }
    }

    pub(super) fn narrowed(client: &Client, data: &[f64]) -> Result<Self, Failure> {
        Self::new(client, &data.iter().map(|&x| x as f32).collect::<Vec<_>>())
    }

    /// Positions in another buffer, whose size limit keeps them within 32 bits.
    pub(super) fn offsets(client: &Client, data: &[usize]) -> Result<Self, Failure> {
        Self::new(client, &data.iter().map(|&x| x as u32).collect::<Vec<_>>())
    }

    pub(super) fn empty(client: &Client, len: usize) -> Result<Self, Failure> {
        check_size(client, 4 * len)?;
        Ok(Self { handle: client.empty(4 * len), len })
    }

    /// Replaces the words where they lie, so that a graph reads the new ones.
    pub(super) fn write(&self, client: &Client, words: Vec<u32>) {
        client.write(&self.handle, Bytes::from_elems(words));
    }

    pub(super) fn arg(&self) -> BufferArg {
        // SAFETY: the handle was made with room for `len` words.
        unsafe { BufferArg::from_raw_parts(self.handle.clone(), self.len) }
    }

    /// Waits for the kernels that write this buffer.
    pub(super) fn read(self, client: &Client) -> Result<Vec<f32>, Failure> {
        let bytes = client.read_one(self.handle)?;
        Ok(bytes.as_chunks().0[..self.len].iter().map(|&word| f32::from_ne_bytes(word)).collect())
    }
}

fn check_size(client: &Client, bytes: usize) -> Result<(), Failure> {
    let limit = client.properties().memory.max_page_size.min(u32::MAX.into());
    if bytes as u64 <= limit {
        return Ok(());
    }
    Err(Failure::Other(format!(
        "a buffer of {bytes} bytes is over its limit of {limit}; use smaller batches or the CPU"
    )))
}
