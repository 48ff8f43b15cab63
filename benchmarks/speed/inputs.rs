//! The inputs that all sides read, as files of raw numbers.

use std::fs;
use std::path::Path;

use benchmarks::{tokens, uniform};
use core_compute::Seed;
use rand::seq::SliceRandom;

use crate::Result;
use crate::rows::Work;

/// The tokens on which the models' log-probabilities are checked.
pub(crate) const CHECKED: usize = 8;

pub(crate) fn write(folder: &Path, work: Work) -> Result<()> {
    let save = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes);
    let floats = |name, len, bound| save(name, bytemuck::cast_slice(&uniform(name, len, bound)));
    let ids = |len, vocabulary| save("tokens", bytemuck::cast_slice(&tokens(len, vocabulary)));
    match work {
        Work::LogProb { rows, vocabulary } => {
            floats("logits", rows * vocabulary, 8.0)?;
            ids(rows, vocabulary)?;
        }
        Work::FromHidden { rows, vocabulary, width } => {
            floats("hidden", rows * width, 1.0)?;
            floats("output", vocabulary * width, 0.3)?;
            ids(rows, vocabulary)?;
        }
        Work::Gae { rows, len } => {
            floats("rewards", rows * len, 1.0)?;
            floats("values", rows * len, 1.0)?;
            // Turns of 128 tokens: an observation, then a reply as long.
            save("mask", &Vec::from_iter((0..rows * len).map(|t| u8::from(t % 128 >= 64))))?;
        }
        Work::Marginals { rows, players } => {
            let mut orders: Vec<_> = (0..rows).flat_map(|_| 0..players as u32).collect();
            let mut rng = Seed::new(0).stream();
            orders.chunks_mut(players).for_each(|order| order.shuffle(&mut rng));
            save("orders", bytemuck::cast_slice(&orders))?;
            floats("utilities", rows * (players + 1), 1.0)?;
        }
        Work::Knn { rows, valid, width } => {
            floats("features", (rows + valid) * width, 1.0)?;
            ids(rows + valid, 10)?;
        }
        Work::Decode { batch, prompt, .. } => ids(batch * prompt, 49_152)?,
        Work::SingleTurn { .. } | Work::Sokoban { .. } => ids(8 * CHECKED, 49_152)?,
    }
    Ok(())
}

pub(crate) fn read<T: bytemuck::Pod>(folder: &Path, name: &str) -> Result<Vec<T>> {
    let mut file = fs::File::open(folder.join(name))?;
    let mut numbers = vec![T::zeroed(); file.metadata()?.len() as usize / size_of::<T>()];
    std::io::Read::read_exact(&mut file, bytemuck::cast_slice_mut(&mut numbers))?;
    Ok(numbers)
}
