//! A decoding step on fixed buffers: nine launches a layer, recorded once and replayed as a graph.
//!
//! Each reply has a slot. The step puts the slot's new token through the model, adds its key and
//! value to the cache and its row to the slot's sight, and draws the token that follows.

use cubecl::client::Graph;
use cubecl::prelude::*;

use super::attention::Attention;
use super::sight::Sight;
use super::{draw, each_vector, norm, swiglu};
use crate::batch::Choice;
use crate::decoder::{Decoder, Layer, Linear, Slot};
use crate::gpu::buffer::Buffer;
use crate::gpu::matmul::{Form, Product};
use crate::gpu::matrix::{F32, Matrix, keep_failures, lanes, own_vector, read, write};
use crate::gpu::{Failure, UNITS, graph, grid};

/// The buffers of a step, and its graph.
pub struct Step {
    /// Unset before the first step, and `None` on a device that makes no graphs. It is dropped
    /// before the buffers that it names.
    graph: Option<Option<Graph>>,
    client: Client,
    decoder: Decoder<Matrix>,
    attention: Attention,
    caches: Vec<[Matrix; 2]>,
    turns: Matrix,
    sight: Sight,
    temperature: f32,
    /// The draws' index, and then four words for each slot.
    inputs: Buffer,
    work: Work,
}

/// Each has a row for each slot.
struct Work {
    x: Matrix,
    normed: Matrix,
    qkv: Matrix,
    q: Matrix,
    attended: [Matrix; 2],
    gate_up: Matrix,
    gated: Matrix,
    logits: Matrix,
    blocks: Matrix,
    drawn: Matrix,
    values: Matrix,
}

impl Step {
    /// `caches` has each layer's keys and values, with room for all the rows to come. `paths` has the
    /// rows that each slot sees so far. `turns` has the rotation of every position that will be reached.
    pub fn new(
        client: &Client,
        decoder: Decoder<Matrix>,
        caches: Vec<[Matrix; 2]>,
        paths: &[Vec<u32>],
        turns: Matrix,
        temperature: f32,
    ) -> Self {
        let [qkv, out, gate_up, down] =
            decoder.layers[0].projections.each_ref().map(|x| x.weight.shape);
        let (slots, head, kv_width) = (paths.len(), decoder.head, caches[0][0].width());
        let (kv_heads, group) = (kv_width / head, out[1] / kv_width);
        let attention = Attention { kv_heads, group, head, scale: (head as f32).sqrt().recip() };
        let short = |width| Matrix::empty(client, [slots, width], decoder.embedding.dtype);
        let long = |width| Matrix::empty(client, [slots, width], F32);
        let logits = long(decoder.output.rows());
        let work = Work {
            x: short(out[0]),
            normed: short(out[0]),
            qkv: short(qkv[0]),
            q: short(out[1]),
            attended: [short(out[1]), long(kv_heads * group)],
            gate_up: short(gate_up[0]),
            gated: short(down[1]),
            blocks: draw::blocks(client, slots, &logits),
            logits,
            drawn: long(2),
            values: long(1),
        };
        let sight = Sight::of_paths(client, paths, turns.rows());
        let (inputs, client) = (Buffer::owning(client, vec![0_u32; 8 * slots]), client.clone());
        Self {
            graph: None,
            client,
            decoder,
            attention,
            caches,
            turns,
            sight,
            temperature,
            inputs,
            work,
        }
    }

    /// Returns each slot's row of [`draw::draw`] and, if the model gives values, each slot's value.
    pub fn run(&mut self, slots: &[Slot]) -> Result<(Vec<f32>, Option<Vec<f32>>), Failure> {
        let choice =
            |(row, slot): (usize, &Slot)| Choice { row, among: None, uniform: slot.uniform };
        let mut words = draw::index(&Vec::from_iter(slots.iter().enumerate().map(choice)));
        words.extend(slots.iter().flat_map(|s| [s.token, s.position, s.row, s.writes.into()]));
        self.inputs.write(&self.client, words);
        match &self.graph {
            // SAFETY: this step holds every buffer that its graph names.
            Some(Some(graph)) => unsafe { graph.replay() }?,
            Some(None) => self.launch(),
            None => {
                self.graph = Some(graph::record(&self.client, || self.launch(), &self.work.drawn)?)
            }
        }
        let Work { drawn, values, .. } = &self.work;
        let wanted = [Some(drawn), self.decoder.value_head.as_ref().map(|_| values)];
        let bytes =
            self.client.read(wanted.iter().flatten().map(|x| x.handle.clone()).collect())?;
        Ok((drawn.numbers(&bytes[0]), bytes.get(1).map(|bytes| values.numbers(bytes))))
    }

    fn launch(&self) {
        let Self { client, decoder, sight, work, .. } = self;
        let normalise = |weight: &Matrix| {
            norm::forward(client, &[work.x.clone(), weight.clone()], decoder.epsilon, &work.normed);
        };
        let project = |x, Linear { weight, bias }: &Linear<Matrix>, accumulates, out| {
            let form = Form::RightTransposed;
            Product { factors: [x, weight], form, bias: bias.as_ref(), accumulates }
                .write(client, out);
        };
        self.begin();
        for (layer, [keys, values]) in decoder.layers.iter().zip(&self.caches) {
            let [qkv, out, gate_up, down] = &layer.projections;
            normalise(&layer.norms[0]);
            project(&work.normed, qkv, false, &work.qkv);
            self.split(layer, keys, values);
            let inputs = [&work.q, keys, values].map(Matrix::clone);
            self.attention.forward(client, sight, &inputs, &work.attended);
            project(&work.attended[0], out, true, &work.x);

            normalise(&layer.norms[1]);
            project(&work.normed, gate_up, false, &work.gate_up);
            swiglu::forward(client, &[&work.gate_up; 2].map(Matrix::clone), &work.gated);
            project(&work.gated, down, true, &work.x);
        }
        normalise(&decoder.norm);
        Product::new(&work.normed, &decoder.output, Form::RightTransposed)
            .write(client, &work.logits);
        draw::launch(
            client,
            &work.logits,
            &self.inputs,
            self.temperature,
            &work.blocks,
            &work.drawn,
        );
        if let Some(head) = &decoder.value_head {
            Product::new(&work.normed, head, Form::RightTransposed).write(client, &work.values);
        }
    }

    fn begin(&self) {
        let (client, x) = (&self.client, &self.work.x);
        let lanes = lanes(client, x.width(), &[x]);
        let (count, dim) = each_vector(client, x, lanes);
        let (inputs, table, sight) =
            (self.inputs.arg(), self.decoder.embedding.arg(), self.sight.arg());
        embed::launch(client, count, dim, lanes, inputs, table, sight, x.arg(), x.dtype);
    }

    fn split(&self, layer: &Layer<Matrix>, keys: &Matrix, values: &Matrix) {
        let Self { client, turns, work: Work { qkv, q, .. }, .. } = self;
        let (count, dim) = grid(client, (qkv.len() / 2).div_ceil(UNITS), UNITS);
        let (normed, epsilon, dtype) = (layer.head_norms.is_some(), self.decoder.epsilon, q.dtype);
        let [q_norm, k_norm] =
            layer.head_norms.as_ref().unwrap_or(&layer.norms).each_ref().map(Matrix::arg);
        let [qkv, turns, q, keys, values] = [qkv, turns, q, keys, values].map(Matrix::arg);
        split_heads::launch(
            client,
            count,
            dim,
            self.inputs.arg(),
            qkv,
            turns,
            q_norm,
            k_norm,
            q,
            keys,
            values,
            epsilon,
            normed,
            dtype,
        );
    }
}

/// Gives each slot its token's embedding, and lets it see that token's row.
#[cube(launch)]
fn embed<F: Float, N: Size>(
    inputs: &[u32],
    table: &Tensor<Vector<F, N>>,
    sight: &mut [u32],
    x: &mut Tensor<Vector<F, N>>,
    #[define(F)] _dtype: ElemType,
) {
    let (slot, column) = own_vector::<N>(x.shape(1));
    if slot < x.shape(0) {
        let own = 4 * (x.shape(0) + slot);
        write(x, slot, column, read(table, inputs[own] as usize, column));
        if column == 0 {
            let entry = sight[4 * slot + 2] + 2 * inputs[own + 1];
            sight[entry as usize] = inputs[own + 2];
            sight[4 * slot + 3] = entry + 2;
        }
    }
}

/// Normalises and rotates the heads of the queries and keys, and puts keys and values in the cache.
/// A unit takes the two entries of a head that rotate together.
#[cube(launch)]
fn split_heads<F: Float>(
    inputs: &[u32],
    qkv: &Tensor<F>,
    turns: &Tensor<f32>,
    q_norm: &Tensor<F>,
    k_norm: &Tensor<F>,
    q: &mut Tensor<F>,
    keys: &mut Tensor<F>,
    values: &mut Tensor<F>,
    epsilon: f32,
    #[comptime] normed: bool,
    #[define(F)] _dtype: ElemType,
) {
    keep_failures(keys);
    keep_failures(values);
    let (head, half) = (turns.shape(1), turns.shape(1) / 2);
    let (slot, pair) = own_vector::<Const<1>>(qkv.shape(1) / 2);
    if slot >= qkv.shape(0) {
        terminate!();
    }
    let (own, start) = (4 * (qkv.shape(0) + slot), slot * qkv.shape(1) + pair / half * head);
    let (entry, column) = (pair % half, pair / half * head + pair % half);
    let (first_key, first_value) = (q.shape(1), q.shape(1) + keys.shape(1));
    let mut low = f32::cast_from(qkv[start + entry]);
    let mut high = f32::cast_from(qkv[start + entry + half]);
    if column < first_value {
        if normed {
            let mut squares = 0.0f32;
            for i in 0..head {
                let value = f32::cast_from(qkv[start + i]);
                squares += value * value;
            }
            let r = 1.0 / (squares / head as f32 + epsilon).sqrt();
            let is_query = column < first_key;
            low *= r * f32::cast_from(select(is_query, q_norm[entry], k_norm[entry]));
            high *=
                r * f32::cast_from(select(is_query, q_norm[entry + half], k_norm[entry + half]));
        }
        let turn = inputs[own + 1] as usize * head + entry;
        let (cos, sin) = (turns[turn], turns[turn + half]);
        let rotated = low * cos - high * sin;
        high = high * cos + low * sin;
        low = rotated;
    }
    let row = inputs[own + 2] as usize * keys.shape(1);
    if column < first_key {
        put(q, slot * first_key + column, half, low, high);
    } else if inputs[own + 3] != 0 {
        if column < first_value {
            put(keys, row + column - first_key, half, low, high);
        } else {
            put(values, row + column - first_value, half, low, high);
        }
    }
}

#[cube]
fn put<F: Float>(x: &mut Tensor<F>, place: usize, half: usize, low: f32, high: f32) {
    x[place] = F::cast_from(low);
    x[place + half] = F::cast_from(high);
}
