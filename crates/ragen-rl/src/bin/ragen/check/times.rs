//! How fast the device is: each time with its share of the device's limit, and PyTorch's beside it.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use core_compute::layers::{self, Matrix, Plan, Tile};
use core_compute::log_prob::{self, Targets};
use core_compute::tensor::DType;
use core_compute::{Device, Seed};
use lm::{Model, Passes, Precision, Request, Sample, Sampler, Score};
use serde::Serialize;

use super::kernels::random;
use super::{Result, Trial, models, output_by};

/// Attention and the model have the heads of Qwen2.5-0.5B.
const HEADS: [usize; 3] = [14, 2, 64];

/// `times.py` reads these too.
#[derive(Serialize)]
struct Sizes {
    bf16: bool,
    /// Of the square matrices of the product.
    side: usize,
    /// Of the logits, which are also what is copied.
    rows: usize,
    vocabulary: usize,
    /// For attention and the update.
    texts: usize,
    tokens: usize,
    layers: usize,
    mlp: usize,
    /// Replies that are decoded together, and their tokens.
    batch: usize,
    steps: usize,
}

/// The least that some work must move through memory or compute.
#[derive(Clone, Copy)]
enum Needs {
    Bytes(usize),
    Operations(usize),
}

pub(super) fn times(Trial { device, .. }: &mut Trial) -> Result<String> {
    let bf16 = device.supports_bf16();
    let [side, rows, vocabulary, texts, tokens, layers, mlp, batch, steps] = match device.memory() {
        Some(free) if free > 20 << 30 => [8192, 4096, 151_936, 16, 1024, 24, 4864, 128, 32],
        _ if device.is_software() => [256, 64, 512, 1, 32, 1, 64, 2, 2],
        _ => [2048, 1024, 16_384, 2, 256, 2, 4864, 16, 32],
    };
    let sizes = Sizes { bf16, side, rows, vocabulary, texts, tokens, layers, mlp, batch, steps };
    let mut all = kernels(device, &sizes)?;
    all.extend(model(device, &sizes)?);
    let (peer, about_peer) = pytorch(device, &sizes);

    let rate = |&(_, seconds, Needs::Bytes(amount) | Needs::Operations(amount)): &Timed| {
        amount as f64 / seconds
    };
    let [bandwidth, operations] = [&all[0], &all[1]].map(rate);
    let mut lines = format!(
        "copies {:.0} GB/s and multiplies at {:.2} TFLOP/s; {about_peer}",
        bandwidth / 1e9,
        operations / 1e12
    );
    for timed @ (name, seconds, needs) in &all {
        let (limit, of) =
            if let Needs::Bytes(_) = needs { (bandwidth, "copy") } else { (operations, "product") };
        let theirs = peer.get(*name).map(|seconds| format!("; PyTorch {:.2} ms", 1e3 * seconds));
        let share = 100.0 * rate(timed) / limit;
        lines += &format!(
            "\n{:8}{name:12}{:9.2} ms, {share:3.0}% of the {of}'s rate{}",
            "",
            1e3 * seconds,
            theirs.unwrap_or_default()
        );
    }
    Ok(lines)
}

type Timed = (&'static str, f64, Needs);

/// The median of five rounds, after one that warms up.
fn median<T>(device: &Device, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..6 {
        let (start, _result) = (Instant::now(), work()?);
        device.tensors().sync()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds[1..].sort_by(f64::total_cmp);
    Ok(seconds[3])
}

/// The copy and the product come first.
fn kernels(
    device: &Device,
    &Sizes { bf16, side, rows, vocabulary, texts, tokens, .. }: &Sizes,
) -> Result<Vec<Timed>> {
    let dtype = if bf16 { DType::BF16 } else { DType::F32 };
    let matrix = |[rows, width]: [usize; 2]| {
        let few = Matrix::from_data(random(0, [61, width]), &device.tensors());
        layers::rows(
            layers::working(few, dtype),
            &Vec::from_iter((0..rows as u32).map(|row| row % 61)),
        )
    };
    // Work that found no memory would take no time.
    let checked = |all: Vec<Matrix>| Ok(layers::check(&all).map(|()| all)?);
    let gradients = |leaves: &[Matrix], y: Matrix, dy: &Matrix| {
        let found = layers::pulled(y, dy.clone()).backward();
        checked(leaves.iter().filter_map(|x| x.grad(&found)).collect())
    };
    let (logits, square) = (matrix([rows, vocabulary]), matrix([side, side]));
    let (bytes, mut spare) =
        (rows * vocabulary * dtype.size(), Some(matrix([rows + 1, vocabulary])));
    let copy = median(device, || {
        spare = spare.take().map(|spare| layers::write_rows(spare, 0, logits.clone()));
        checked(spare.iter().cloned().collect()).map(drop)
    })?;
    let product = median(device, || checked(vec![layers::linear(square.clone(), square.clone())]))?;

    let (logits, chosen) = ([logits.autodiff().require_grad()], vec![1; rows]);
    let slopes = matrix([rows, 1]).cast(DType::F32);
    let log_prob = median(device, || {
        let scores = log_prob::from_logits(logits[0].clone(), &Targets::new(&chosen))?;
        gradients(&logits, (scores.log_prob + scores.entropy).reshape([rows, 1]), &slopes)
    })?;

    let [heads, kv_heads, head] = HEADS;
    let qkv = [heads, kv_heads, kv_heads]
        .map(|count| matrix([texts * tokens, count * head]).autodiff().require_grad());
    let (size, dy) = (Plan::tile_size(&qkv[0], heads / kv_heads, true), matrix(qkv[0].dims()));
    let tile = |first: usize| {
        let keys = first / tokens * tokens..first + size;
        let seen_by = keys.clone().map(|key| u32::MAX << key.saturating_sub(first)).collect();
        Tile { queries: first..first + size, keys: keys.map(|key| key as u32).collect(), seen_by }
    };
    let plan = Arc::new(Plan::new((0..texts * tokens).step_by(size).map(tile).collect()));
    let attention = median(device, || {
        let [q, k, v] = qkv.clone();
        gradients(&qkv, layers::attention(q, k, v, head, &plan), &dy)
    })?;
    Ok(vec![
        ("copy", copy, Needs::Bytes(2 * bytes)),
        ("product", product, Needs::Operations(2 * side.pow(3))),
        ("log-prob", log_prob, Needs::Bytes(3 * bytes)),
        // Seven products, forward and backward, on half of each text's pairs of tokens.
        ("attention", attention, Needs::Operations(7 * texts * tokens * tokens * heads * head)),
    ])
}

fn model(
    device: &Device,
    &Sizes { vocabulary, texts, tokens, layers, mlp, batch, steps, .. }: &Sizes,
) -> Result<[Timed; 2]> {
    let [heads, kv_heads, head] = HEADS;
    let source =
        models::source("qwen2", [layers, heads * head, heads, kv_heads, head, mlp, vocabulary])?;
    let model = Model::load(&source, device, Precision::Auto)?;
    let weights = source.shape().weights() - vocabulary * heads * head;
    let text = |index: usize, len: usize| {
        Vec::from_iter((0..len).map(|at| ((index + at * at) % 256) as u32))
    };

    let requests = Vec::from_iter(
        (0..batch).map(|index| Request::new(text(index, 1), steps, Seed::new(index as u64))),
    );
    let decoding = median(device, || Ok(Sampler::new(&model, 1.0, 2048)?.generate(&requests)?))?;
    let mut samples = vec![Sample::default(); texts];
    samples
        .iter_mut()
        .enumerate()
        .for_each(|(index, sample)| sample.push_targets(&text(index, tokens)));
    let (mut passes, mut slope) = (Passes::default(), Score::default());
    (passes.tokens, slope.log_prob) = (texts * tokens / 2, 1.0);
    let update =
        median(device, || Ok(model.gradients(&Vec::from_iter(&samples), &passes, |_, _| slope)?))?;
    Ok([
        (
            "decoding",
            decoding / steps as f64,
            Needs::Bytes(weights * Precision::Auto.bytes(device, source.shape())),
        ),
        ("gradients", update, Needs::Operations(6 * weights * texts * tokens)),
    ])
}

/// Its seconds for each kernel, and a few words on it.
fn pytorch(device: &Device, sizes: &Sizes) -> (BTreeMap<String, f64>, String) {
    let name = device.to_string();
    let name = name.split(' ').next().filter(|&name| name != "wgpu");
    let ask = |name| {
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("times.py"), name, &serde_json::to_string(sizes)?]);
        python.env("OMP_NUM_THREADS", rayon::current_num_threads().to_string());
        // Python would import from the working folder first.
        let (folder, deadline) = (tempfile::tempdir()?, Instant::now() + Duration::from_secs(90));
        let (printed, complaints) = output_by(python.current_dir(&folder), deadline)?;
        Result::Ok(serde_json::from_str(&printed).map_err(|_| {
            match complaints.contains("No module named 'torch'") {
                true => "it is not installed".into(),
                false => complaints,
            }
        })?)
    };
    match name.map_or(Err("it has no wgpu".into()), ask) {
        Ok((version, seconds)) => (seconds, format!("PyTorch is {}", String::as_str(&version))),
        Err(reason) => (BTreeMap::new(), format!("PyTorch is not timed: {reason}")),
    }
}
