//! An encoder as a classifier: its head, and the adapters that bring one.

use core_compute::Seed;
use core_compute::layers::{Activation, Matrix, activate};
use rand_distr::{Distribution, StandardNormal};

use super::Bert;
use crate::lora::{Dense, HEAD, PREFIX, refusal};
use crate::packed::Packed;
use crate::projection::Projection;
use crate::{Error, Lora};

const MOST_CLASSES: usize = 1 << 16;
/// The spread of a new head's weights, as in transformers.
const SPREAD: f32 = 0.02;

impl Bert {
    /// How many classes the head has, if there is one.
    pub(crate) fn classes(&self) -> Option<usize> {
        self.classifier.as_ref().map(|head| self.weights.working[head.weight].dims()[0])
    }

    /// `[texts, classes]`.
    pub(crate) fn logits(&self, w: &[Matrix], texts: &Packed) -> Result<Matrix, Error> {
        let (pooler, classifier) = self.head()?;
        let x = pooler.apply(w, &self.states(w, texts, true));
        let x = if self.config.distilled { activate(x, Activation::Relu) } else { x.tanh() };
        Ok(classifier.apply(w, &x))
    }

    fn head(&self) -> Result<(&Projection, &Projection), Error> {
        let lacking = |what| Error::Request(format!("this model has no {what}"));
        let classifier = self.classifier.as_ref();
        let classifier = classifier.ok_or_else(|| lacking("classifier; add a new adapter"))?;
        let pooler = self.pooler.as_ref().ok_or_else(|| {
            lacking("`pooler.dense` or `pre_classifier` for its classifier; use one that has")
        })?;
        Ok((pooler, classifier))
    }

    pub(crate) fn with_adapter(&self, adapter: &Lora) -> Result<Self, Error> {
        self.adapted(adapter, HEAD.map(|layer| adapter.head(layer).cloned()))
    }

    /// LoRA on the queries and values, and a new classifier.
    pub(crate) fn with_new_adapter(
        &self,
        size: (usize, f64),
        classes: usize,
        seed: Seed,
    ) -> Result<Self, Error> {
        if !(1..=MOST_CLASSES).contains(&classes) {
            return Err(Error::Request(format!("a head needs from 1 to {MOST_CLASSES} classes")));
        }
        let targets = self.layers.iter().flat_map(|it| [&it.projections[0], &it.projections[2]]);
        let adapter = Lora::new(size, &self.weights, targets, seed)?;
        let width = self.config.shape.width;
        let drawn = |layer, rows| {
            let normal = StandardNormal.sample_iter(seed.named(layer).stream());
            let elements = normal.take(rows * width).map(|x: f32| x * SPREAD).collect();
            [Dense { shape: [rows, width], elements }, Dense::zeros([1, rows])]
        };
        let first = (self.config.distilled && self.pooler.is_none()).then(|| drawn(HEAD[0], width));
        self.adapted(&adapter, [first, Some(drawn(HEAD[1], classes))])
    }

    /// `head` has what is given of `HEAD`. As in peft, the whole head becomes part of the adapter:
    /// a layer that is not given starts as the checkpoint's.
    fn adapted(&self, adapter: &Lora, head: [Option<[Dense; 2]>; 2]) -> Result<Self, Error> {
        let (mut model, places) = (self.clone(), self.config.names.head);
        adapter.check_head(places)?;
        let Self { weights, layers, pooler, classifier, .. } = &mut model;
        let projections = layers.iter_mut().flat_map(|layer| &mut layer.projections);
        let frozen_pooler = pooler.as_mut().filter(|_| !self.config.distilled);
        weights.attach(adapter, projections.chain(frozen_pooler))?;

        let slots = HEAD.into_iter().zip([pooler, classifier]).zip(head);
        for ((layer, slot), given) in slots.filter(|((layer, _), _)| places.contains(layer)) {
            let own = |id: usize| Dense::fetch(&weights.working[id]);
            let [weight, bias] = match (given, &slot) {
                (Some(given), _) => given,
                (None, Some(Projection { weight, bias: Some(bias), .. })) => {
                    [own(*weight)?, own(*bias)?]
                }
                _ => continue,
            };
            let (given, width) = (weight.shape, self.config.shape.width);
            let needed = [if layer == HEAD[0] { width } else { given[0] }, width];
            if given != needed {
                return Err(refusal(format!(
                    "`{layer}` is {given:?}, but the model needs {needed:?}; use the model that \
                     the adapter is for"
                )));
            }
            let weight = weights.add(format!("{PREFIX}{layer}.weight"), weight.data());
            let bias = Some(weights.add(format!("{PREFIX}{layer}.bias"), bias.data()));
            *slot =
                Some(Projection { name: layer.into(), weight, quantised: None, bias, lora: None });
        }
        if model.classifier.is_some() {
            model.head()?;
        }
        Ok(model)
    }
}
