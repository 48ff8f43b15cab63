//! The second half of a layer: a gated MLP, or a mixture of them.

use core_compute::layers::{self, Activation, Matrix, gated, swiglu};
use core_compute::tensor::{DType, TensorData};

use crate::Error;
use crate::models::Experts;
use crate::projection::Projection;
use crate::weights::Id;

/// The gate, up and down projections.
pub(super) type Gated = [Projection; 3];

#[derive(Clone)]
pub(super) enum Mlp {
    Dense(Box<Gated>),
    Mixture { router: Id, experts: Vec<Gated>, sizes: Experts },
}

impl Mlp {
    /// `activation` is the gate's, if not SiLU.
    pub(super) fn apply(
        &self,
        w: &[Matrix],
        x: &Matrix,
        activation: Option<Activation>,
    ) -> Result<Matrix, Error> {
        let through = |[gate, up, down]: &Gated, x: &Matrix| {
            let (gate, up) = (gate.apply(w, x), up.apply(w, x));
            let inner = match activation {
                Some(activation) => gated(gate, up, activation),
                None => swiglu(gate, up),
            };
            down.apply(w, &inner)
        };
        match self {
            Self::Dense(mlp) => Ok(through(mlp, x)),
            Self::Mixture { router, experts, sizes } => {
                let logits = layers::linear(x.clone(), w[*router].clone());
                mixture(x, logits, *sizes, |expert, x| through(&experts[expert], x))
            }
        }
    }
}

/// Sends each row of `x` to the experts with its largest `logits`, and sums their outputs weighted by
/// the softmax. The choice is made on the host, so a GPU is waited for once.
fn mixture(
    x: &Matrix,
    logits: Matrix,
    Experts { count, active, renormalise, .. }: Experts,
    expert: impl Fn(usize, &Matrix) -> Matrix,
) -> Result<Matrix, Error> {
    let ([rows, width], mut logits) = (x.dims(), logits.cast(DType::F32));
    // Places among the logits, `active` for each row.
    let mut picks = Vec::with_capacity(rows * active);
    for (row, logits) in layers::fetch(logits.clone())?.chunks_exact(count).enumerate() {
        let mut ranked = Vec::from_iter(0..count);
        ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        picks.extend(ranked[..active].iter().map(|expert| (row * count + expert) as u32));
    }
    if renormalise {
        let mut mask = vec![-1e30_f32; rows * count];
        picks.iter().for_each(|&pick| mask[pick as usize] = 0.0);
        logits = logits.clone()
            + Matrix::from_data(TensorData::new(mask, [rows, count]), &logits.device());
    }
    let shares = layers::rows(layers::softmax(logits).reshape([rows * count, 1]), &picks);

    let expert_of = |&pick: &usize| picks[pick] as usize % count;
    let mut by_expert = Vec::from_iter(0..picks.len());
    by_expert.sort_by_key(expert_of);
    let outputs = by_expert.chunk_by(|a, b| expert_of(a) == expert_of(b)).map(|own| {
        let tokens = Vec::from_iter(own.iter().map(|pick| (pick / active) as u32));
        expert(expert_of(&own[0]), &layers::rows(x.clone(), &tokens))
    });
    let outputs = layers::concatenated(outputs.collect(), 0)?;
    let mut places = vec![0; picks.len()];
    by_expert.iter().zip(0..).for_each(|(&pick, place)| places[pick] = place);
    let weighted = layers::rows(outputs, &places).cast(DType::F32) * shares;
    Ok(weighted.reshape([rows, active, width]).sum_dim(1).reshape([rows, width]).cast(x.dtype()))
}
