//! Safetensors files, whole or sharded.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use core_compute::layers::{Matrix, fetch};
use core_compute::tensor::TensorData;
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::{Dtype, Metadata, SafeTensors, TensorInfo};
use serde::Deserialize;

use crate::source::read_json;
use crate::{Error, hub};

pub(crate) const WHOLE: &str = "model.safetensors";
const EMBEDDING: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

/// The files that hold a model's weights.
pub(crate) fn shard_names(folder: &Path) -> Result<BTreeSet<String>, Error> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let path = folder.join(INDEX);
    if folder.join(WHOLE).exists() || !path.exists() {
        return Ok([WHOLE.into()].into());
    }
    let names: BTreeSet<_> = read_json::<Index>(&path)?.weight_map.into_values().collect();
    match names.iter().find(|name| !hub::is_plain(name)) {
        Some(name) => Err(Error::file(&path, format!("the shard `{name}` is not in this folder"))),
        None => Ok(names),
    }
}

struct Shard {
    path: PathBuf,
    bytes: Mmap,
    start: usize,
    header: Metadata,
}

impl Shard {
    fn open(path: PathBuf) -> Result<Self, Error> {
        let unreadable =
            |error| Error::file(&path, format!("{error}; weights must be safetensors"));
        // SAFETY: the map is only read. As for every reader of weights, the file must not be
        // rewritten in place while it is loaded.
        let bytes = unsafe { Mmap::map(&File::open(&path).map_err(unreadable)?) };
        let bytes = bytes.map_err(unreadable)?;
        let (length, header) = SafeTensors::read_metadata(&bytes).map_err(|error| {
            Error::file(&path, format!("damaged or cut short ({error}); get a whole copy or, in the hub's cache, remove it and run again"))
        })?;
        Ok(Self { path, bytes, start: size_of::<u64>() + length, header })
    }

    fn data(&self, info: &TensorInfo) -> &[u8] {
        &self.bytes[self.start..][info.data_offsets.0..info.data_offsets.1]
    }
}

/// Named tensors, read one at a time.
pub(crate) struct Tensors {
    origin: PathBuf,
    shards: Vec<Shard>,
}

impl Tensors {
    pub(crate) fn file(path: &Path) -> Result<Self, Error> {
        Ok(Self { origin: path.to_owned(), shards: vec![Shard::open(path.to_owned())?] })
    }

    pub(crate) fn model(folder: &Path) -> Result<Self, Error> {
        let shards = shard_names(folder)?.into_iter().map(|name| Shard::open(folder.join(name)));
        Ok(Self { origin: folder.to_owned(), shards: shards.collect::<Result<_, _>>()? })
    }

    pub(crate) fn names(&self) -> BTreeSet<String> {
        self.shards.iter().flat_map(|shard| shard.header.offset_keys()).collect()
    }

    /// A note from the header.
    pub(crate) fn note(&self, key: &str) -> Option<&str> {
        self.shards.iter().find_map(|s| s.header.metadata().as_ref()?.get(key).map(String::as_str))
    }

    fn find(&self, name: &str) -> Option<(&Shard, &TensorInfo)> {
        self.shards.iter().find_map(|shard| Some((shard, shard.header.info(name)?)))
    }

    /// Whether a decoder's output matrix is stored, and differs from its embedding.
    pub(crate) fn has_own_head(&self) -> bool {
        let (Some(head), Some(embedding)) = (self.find(HEAD), self.find(EMBEDDING)) else {
            return false;
        };
        let numbers = |(shard, info): (&Shard, &TensorInfo)| widened(info.dtype, shard.data(info));
        head.0.data(head.1) != embedding.0.data(embedding.1) && numbers(head) != numbers(embedding)
    }

    /// The name under which `name` is stored. Of a tied head and embedding, either may stand for both.
    pub(crate) fn tied_name<'a>(&self, name: &'a str) -> &'a str {
        let pair = [EMBEDDING, HEAD];
        let other = pair.into_iter().find(|other| self.find(other).is_some());
        other.filter(|_| pair.contains(&name) && self.find(name).is_none()).unwrap_or(name)
    }

    /// The tensor's shape, if it is present.
    pub(crate) fn shape(&self, name: &str) -> Option<&[usize]> {
        self.find(name).map(|(_, info)| &info.shape[..])
    }

    /// The tensor in f32. A vector serves as a matrix of one row.
    pub(crate) fn read(&self, name: &str, shape: [usize; 2]) -> Result<TensorData, Error> {
        Ok(TensorData::new(self.elements(name, shape)?, shape))
    }

    /// The same, as its rows one after another.
    pub(crate) fn elements(&self, name: &str, shape: [usize; 2]) -> Result<Vec<f32>, Error> {
        let (shard, info) = self.find(name).ok_or_else(|| {
            Error::file(&self.origin, format!("no tensor `{name}`; is it for another model?"))
        })?;
        let refuse = |problem: String| Err(Error::file(&shard.path, format!("`{name}` {problem}")));
        if info.shape != shape && !(shape[0] == 1 && info.shape == shape[1..]) {
            return refuse(format!("is {:?}, but the model needs {shape:?}", info.shape));
        }
        widened(info.dtype, shard.data(info)).or_else(refuse)
    }
}

/// Stored elements as f32.
pub(crate) fn widened(dtype: Dtype, bytes: &[u8]) -> Result<Vec<f32>, String> {
    let halves = bytes.as_chunks().0.iter().copied();
    Ok(match dtype {
        Dtype::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        Dtype::BF16 => halves.map(|bytes| bf16::from_le_bytes(bytes).to_f32()).collect(),
        Dtype::F16 => halves.map(|bytes| f16::from_le_bytes(bytes).to_f32()).collect(),
        other => return Err(format!("is {other}; use weights in F32, BF16 or F16")),
    })
}

/// Writes tensors in f32, norms and biases as vectors, with one note in the header. Each comes as its
/// name, its shape and a key by which `make` gives it, so that only one need exist at a time. With no
/// `path` they are made all the same, as another process may be waiting for a part of each.
pub(crate) fn write<K>(
    path: Option<&Path>,
    tensors: impl IntoIterator<Item = (String, [usize; 2], K)>,
    (key, note): (&str, &str),
    make: impl Fn(K) -> Result<Matrix, Error>,
) -> Result<(), Error> {
    let mut tensors = Vec::from_iter(tensors);
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let Some(path) = path else {
        return tensors.into_iter().try_for_each(|(.., key)| make(key).map(drop));
    };
    let mut end = 0;
    let infos = tensors.iter().map(|(name, shape, _)| {
        let is_vector = name.ends_with("norm.weight") || name.ends_with(".bias");
        let (start, shape) = (end, shape[usize::from(is_vector)..].to_vec());
        end += shape.iter().product::<usize>() * size_of::<f32>();
        (name.clone(), TensorInfo { dtype: Dtype::F32, shape, data_offsets: (start, end) })
    });
    let failed = |error: &dyn std::fmt::Display| Error::write(path, error);
    let notes = HashMap::from([(key.to_owned(), note.to_owned())]);
    let header = Metadata::new(Some(notes), infos.collect()).map_err(|e| failed(&e))?;
    let mut header = serde_json::to_vec(&header).map_err(|e| failed(&e))?;
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');

    // Made like any new file, so that a server under another account can read it.
    let file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(path), |name| File::create_new(name));
    let mut file = file.map_err(|e| failed(&e))?;
    let mut put = |bytes: &[u8]| file.as_file_mut().write_all(bytes).map_err(|e| failed(&e));
    put(&(header.len() as u64).to_le_bytes())?;
    put(&header)?;
    for (.., key) in tensors {
        put(bytemuck::cast_slice(&fetch(make(key)?)?))?;
    }
    file.persist(path).map(drop).map_err(|e| failed(&e))
}
