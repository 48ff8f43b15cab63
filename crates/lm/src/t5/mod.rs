//! T5 (Raffel et al., 2020) as a judge of given answers. Prompts are packed for the encoder, and
//! each one's answers are a prefix tree for the decoder.

mod config;
mod position;
mod stack;

use std::path::Path;
use std::sync::Arc;

pub(crate) use config::Config;
use core_compute::layers::{self, Matrix, Plan};
use core_compute::tensor::DType;
use core_compute::{Device, Seed};
use stack::Stack;

use crate::packed::Packed;
use crate::reader::Asked;
use crate::source::read_config;
use crate::tensor_file::Tensors;
use crate::tree::{Node, Tree};
use crate::weights::{Id, Weights};
use crate::words::Words;
use crate::{Error, Lora, score};

/// The longest input that T5 was trained on.
pub(crate) const POSITIONS: usize = 512;

#[derive(Clone)]
pub(crate) struct T5 {
    pub weights: Weights,
    pub words: Arc<Words>,
    config: Config,
    shared: Id,
    encoder: Stack,
    decoder: Stack,
    lm_head: Id,
}

impl T5 {
    pub(crate) fn load(folder: &Path, device: &Device) -> Result<Self, Error> {
        let config @ Config { shape, buckets, .. } = read_config(folder, Config::parse)?;
        let words = Arc::new(Words::open(folder, shape.vocabulary)?);
        let (tensors, mut weights) = (Tensors::model(folder)?, Weights::new(device, DType::F32));
        let declare = &mut |name: String, shape: [usize; 2]| {
            tensors.read(&name, shape).map(|data| weights.add_frozen(name, data))
        };
        let [encoder, decoder] = ["encoder", "decoder"].map(|side| {
            let name =
                format!("{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight");
            let biases = tensors.elements(&name, [buckets.count, shape.heads])?;
            Stack::new(side, config, buckets.table(&biases, side == "encoder"), declare)
        });
        let (encoder, decoder, table) = (encoder?, decoder?, [shape.vocabulary, shape.width]);
        let shared = declare("shared.weight".into(), table)?;
        let tied = shape.tied && tensors.shape("lm_head.weight").is_none();
        let lm_head = if tied { shared } else { declare("lm_head.weight".into(), table)? };
        Ok(Self { weights, words, config, shared, encoder, decoder, lm_head })
    }

    pub(crate) fn with_adapter(&self, adapter: &Lora) -> Result<Self, Error> {
        adapter.check_head(&[])?;
        let mut model = self.clone();
        let projections = model.encoder.projections().chain(model.decoder.projections());
        model.weights.attach(adapter, projections)?;
        Ok(model)
    }

    pub(crate) fn with_new_adapter(&self, size: (usize, f64), seed: Seed) -> Result<Self, Error> {
        let targets = self.encoder.queries_and_values().chain(self.decoder.queries_and_values());
        self.with_adapter(&Lora::new(size, &self.weights, targets, seed)?)
    }

    /// A column with the log-probability of each token of each choice of each question.
    pub(crate) fn log_probs(&self, w: &[Matrix], questions: &[Asked]) -> Result<Matrix, Error> {
        let (mut tree, mut spans) = (Tree::default(), Vec::new());
        let (mut nodes, mut tokens, mut allowed) = (Vec::new(), Vec::<u32>::new(), Vec::new());
        for question in questions {
            let root = tree.push(None, self.config.start);
            for choice in &question.choices {
                nodes.push(root);
                allowed.push(Some(&*question.first_tokens));
                for &token in &choice[..choice.len() - 1] {
                    nodes.push(tree.step(nodes.last().copied(), token));
                    allowed.push(None);
                }
                tokens.extend(choice);
            }
            spans.push(root as usize..tree.len());
        }

        let prompts = Packed::new(questions.iter().map(|question| &question.prompt));
        let embed = |tokens| layers::rows(w[self.shared].clone(), tokens);
        let size = Plan::tile_size(&w[self.shared], 1, true);
        let layout = (prompts.tiles(&prompts.spans, size), &prompts.positions[..]);
        let memory = self.encoder.forward(w, embed(&prompts.tokens), layout, None);

        let across = Arc::new(Plan::unscaled(prompts.tiles(&spans, size), None));
        let layout =
            (tree.tiles(&Vec::from_iter(0..tree.len() as Node), size, None), &tree.positions[..]);
        let mut x = self.decoder.forward(w, embed(&tree.tokens), layout, Some((&memory, &across)));
        if self.config.scaled {
            x = x * (self.config.shape.width as f32).sqrt().recip();
        }
        let chosen =
            score::chosen(layers::rows(x, &nodes), &w[self.lm_head], &tokens, &allowed, 1.0);
        Ok(chosen?.log_prob.reshape([tokens.len(), 1]))
    }
}
