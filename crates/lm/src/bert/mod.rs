//! The BERT (Devlin et al., 2019) and DistilBERT forward pass, over packed texts.

mod config;
mod head;

use std::path::Path;
use std::sync::Arc;

pub(crate) use config::Config;
use core_compute::Device;
use core_compute::layers::{self, Matrix, Plan, activate, attention, layer_norm};
use core_compute::tensor::DType;

use crate::Error;
use crate::packed::Packed;
use crate::projection::{Declare, Projection};
use crate::source::read_config;
use crate::tensor_file::Tensors;
use crate::weights::{Id, Weights};
use crate::words::Words;

/// A LayerNorm's weight and bias.
type Norm = [Id; 2];

#[derive(Clone)]
struct Layer {
    /// In the order of `Names::projections`.
    projections: Vec<Projection>,
    norms: [Norm; 2],
}

#[derive(Clone)]
pub(crate) struct Bert {
    pub weights: Weights,
    pub words: Arc<Words>,
    config: Config,
    word_embeddings: Id,
    position_embeddings: Id,
    token_type_embeddings: Option<Id>,
    norm: Norm,
    layers: Vec<Layer>,
    /// The layer before the classifier: BERT's `pooler.dense`, or DistilBERT's `pre_classifier`.
    pooler: Option<Projection>,
    classifier: Option<Projection>,
}

impl Bert {
    pub(crate) fn load(folder: &Path, device: &Device) -> Result<Self, Error> {
        let config = read_config(folder, Config::parse)?;
        let Config { shape, names, distilled, .. } = config;
        let (prefix, width) = (names.prefix, shape.width);
        let words = Arc::new(Words::open(folder, shape.vocabulary)?);
        let (tensors, mut weights) = (Tensors::model(folder)?, Weights::new(device, DType::F32));
        // The oldest checkpoints keep TensorFlow's names for a norm's weights.
        let stored = |name: &str| {
            let old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
            let bare = [name, &old].map(|name| name.trim_start_matches(prefix));
            let mut spellings = [name, &old].into_iter().chain(bare);
            spellings.find(|name| tensors.shape(name).is_some()).map(str::to_owned)
        };
        let declare = &mut |name: String, shape: [usize; 2]| {
            let data = tensors.read(stored(&name).as_ref().unwrap_or(&name), shape)?;
            Ok(weights.add_frozen(name, data))
        };

        let mut table =
            |kind, rows| declare(format!("{prefix}embeddings.{kind}.weight"), [rows, width]);
        let word_embeddings = table("word_embeddings", shape.vocabulary)?;
        let position_embeddings = table("position_embeddings", shape.positions)?;
        let types = (!distilled).then(|| table("token_type_embeddings", config.token_types));
        let norm = new_norm(&format!("{prefix}embeddings.LayerNorm"), width, declare)?;
        let layers = (0..shape.layers).map(|index| Layer::new(&config, index, declare));
        let layers = layers.collect::<Result<_, _>>()?;

        let pooler = if distilled { "pre_classifier" } else { "bert.pooler.dense" };
        let pooler = stored(&format!("{pooler}.weight"))
            .map(|_| Projection::new(pooler.into(), [width; 2], true, declare));
        let classes = tensors.shape("classifier.weight").and_then(|shape| shape.first());
        let classifier = classes
            .filter(|&&classes| config.classifies && classes > 0)
            .map(|&classes| Projection::new("classifier".into(), [classes, width], true, declare));
        Ok(Self {
            weights,
            words,
            config,
            word_embeddings,
            position_embeddings,
            token_type_embeddings: types.transpose()?,
            norm,
            layers,
            pooler: pooler.transpose()?,
            classifier: classifier.transpose()?,
        })
    }

    /// The input for `text`. Beyond `most` tokens or the model's limit, it loses the end of the
    /// text and keeps `[SEP]`.
    pub(crate) fn encode(&self, text: &str, most: usize) -> Result<Vec<u32>, Error> {
        let (mut ids, most) =
            (self.words.encode_input(text)?, most.min(self.config.shape.positions));
        if ids.len() > most {
            ids.drain(most - 1..ids.len() - 1);
        }
        Ok(ids)
    }

    /// The final state of every token or, if `first_only`, of each text's `[CLS]`. The last layer
    /// then needs no more than keys and values from the rest.
    pub(crate) fn states(&self, w: &[Matrix], texts: &Packed, first_only: bool) -> Matrix {
        let look_up = |table: Id, rows: &[u32]| layers::rows(w[table].clone(), rows);
        let mut x = look_up(self.word_embeddings, &texts.tokens);
        if let Some(types) = self.token_type_embeddings {
            x = x + look_up(types, &vec![0; texts.tokens.len()]);
        }
        x = self.normed(w, x + look_up(self.position_embeddings, &texts.positions), self.norm);

        let size = Plan::tile_size(&x, 1, true);
        let mut plan = Arc::new(Plan::new(texts.tiles(&texts.spans, size)));
        for (index, Layer { projections, norms }) in self.layers.iter().enumerate() {
            let [query, key, value, output, up, down] = std::array::from_fn(|i| &projections[i]);
            let (k, v) = (key.apply(w, &x), value.apply(w, &x));
            if first_only && index + 1 == self.layers.len() {
                let firsts = Vec::from_iter(texts.spans.iter().map(|span| span.start as u32));
                let rows = Vec::from_iter((0..firsts.len()).map(|row| row..row + 1));
                x = layers::rows(x, &firsts);
                plan = Arc::new(Plan::new(texts.tiles(&rows, size)));
            }
            let mixed = attention(query.apply(w, &x), k, v, self.config.shape.head, &plan);
            x = self.normed(w, output.apply(w, &mixed) + x, norms[0]);
            let inner = activate(up.apply(w, &x), self.config.activation);
            x = self.normed(w, down.apply(w, &inner) + x, norms[1]);
        }
        x
    }

    fn normed(&self, w: &[Matrix], x: Matrix, [weight, bias]: Norm) -> Matrix {
        layer_norm(x, w[weight].clone(), w[bias].clone(), self.config.epsilon)
    }
}

impl Layer {
    fn new(config: &Config, index: usize, declare: &mut impl Declare) -> Result<Self, Error> {
        let (names, width, mlp) = (config.names, config.shape.width, config.shape.mlp);
        let name = |part| format!("{}{}.{index}.{part}", names.prefix, names.layers);
        let shapes = [[width; 2]; 4].into_iter().chain([[mlp, width], [width, mlp]]);
        let projections = names.projections.into_iter().zip(shapes);
        let projections = projections
            .map(|(part, shape)| Projection::new(name(part), shape, true, declare))
            .collect::<Result<_, _>>()?;
        let [first, second] = names.norms.map(|part| new_norm(&name(part), width, declare));
        Ok(Self { projections, norms: [first?, second?] })
    }
}

fn new_norm(name: &str, width: usize, declare: &mut impl Declare) -> Result<Norm, Error> {
    let mut part = |part| declare(format!("{name}.{part}"), [1, width]);
    Ok([part("weight")?, part("bias")?])
}
