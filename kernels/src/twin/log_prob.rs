//! Log-probability and entropy, a row at a time.

/// One row of logits and how it is read.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// A logit for each token.
    pub logits: &'a [f64],
    /// The chosen token.
    pub target: u32,
    /// What the logits are divided by.
    pub temperature: f64,
    /// The only tokens allowed, or `None` for all.
    pub allowed: Option<&'a [u32]>,
}

impl Row<'_> {
    /// The target's log-probability and the entropy.
    pub fn forward(&self) -> [f64; 2] {
        let log_p = self.log_softmax();
        let terms = log_p.iter().filter(|&&l| l != f64::NEG_INFINITY).map(|l| -l.exp() * l);
        [log_p[self.target as usize], terms.sum()]
    }

    /// The gradient of `a · log-probability + b · entropy` with respect to the logits.
    pub fn backward(&self, [a, b]: [f64; 2]) -> Vec<f64> {
        let [_, entropy] = self.forward();
        let slope = |(token, log_p): (u32, f64)| {
            let p = log_p.exp();
            let of_log_prob = f64::from(token == self.target) - p;
            let of_entropy = if p == 0.0 { 0.0 } else { -p * (log_p + entropy) };
            (a * of_log_prob + b * of_entropy) / self.temperature
        };
        (0..).zip(self.log_softmax()).map(slope).collect()
    }

    fn log_softmax(&self) -> Vec<f64> {
        let scaled = |(token, logit): (u32, &f64)| match self.allowed {
            Some(allowed) if !allowed.contains(&token) => f64::NEG_INFINITY,
            _ => logit / self.temperature,
        };
        let z: Vec<f64> = (0..).zip(self.logits).map(scaled).collect();
        let peak = z.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let log_sum = z.iter().map(|z| (z - peak).exp()).sum::<f64>().ln();
        z.iter().map(|z| z - peak - log_sum).collect()
    }
}

/// `hidden · outputᵀ`, for `[rows, width]` and `[vocabulary, width]`.
pub fn logits(hidden: &[f64], output: &[f64], width: usize) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    hidden
        .chunks(width)
        .flat_map(|state| output.chunks(width).map(move |w| dot(state, w)))
        .collect()
}

/// The gradients of `hidden` and `output`, given that of their [`logits`].
pub fn factor_grads(hidden: &[f64], output: &[f64], width: usize, grad: &[f64]) -> [Vec<f64>; 2] {
    let (mut of_hidden, mut of_output) = (vec![0.0; hidden.len()], vec![0.0; output.len()]);
    let vocabulary = output.len() / width;
    for (at, dx) in grad.iter().enumerate() {
        let (row, token) = (at / vocabulary, at % vocabulary);
        for k in 0..width {
            of_hidden[row * width + k] += dx * output[token * width + k];
            of_output[token * width + k] += dx * hidden[row * width + k];
        }
    }
    [of_hidden, of_output]
}
