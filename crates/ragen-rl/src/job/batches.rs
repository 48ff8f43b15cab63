//! How many episodes are sampled together and how many tokens share a pass. When a GPU runs out of
//! memory, they are halved for the rest of the job, and the work is done again.

use lm::{Gradients, Model, Passes, Sample, Score};

use crate::job::shared;
use crate::settings::Config;
use crate::{Error, Job};

/// A pass holds a whole episode in any case, so that fewer tokens than this save nothing.
const FEWEST_TOKENS: usize = 64;

/// What `memory.wave` and `memory.micro_batch_tokens` come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batches {
    pub wave: usize,
    pub tokens: usize,
}

impl Batches {
    /// For the CPU, whose runs repeat bit for bit, and for a GPU whose memory is unknown.
    pub(crate) const FIXED: Self = Self { wave: 32, tokens: 2048 };

    /// These sizes, except where the settings give their own.
    pub(crate) fn unless_set(self, config: &Config) -> Self {
        let pick = |set: usize, own| if set > 0 { set } else { own };
        Self {
            wave: pick(config.memory.wave, self.wave),
            tokens: pick(config.memory.micro_batch_tokens, self.tokens),
        }
    }
}

impl Job<'_> {
    pub(crate) fn batches(&self, config: &Config) -> Batches {
        self.batches.get().unwrap_or(Batches::FIXED.unless_set(config))
    }

    /// Scores `samples` in passes that fit, once `adjust` has had its say.
    pub(crate) fn score(
        &self,
        config: &Config,
        (model, adjust): (&Model, fn(Passes) -> Passes),
        samples: &[&Sample],
    ) -> Result<Vec<Score>, Error> {
        let watch = |tokens| self.watch(tokens);
        self.in_waves(config, 0, |_, passes| model.score_watched(samples, &adjust(passes), &watch))
    }

    /// The sum over the ranks of what `work` gives, in passes that fit.
    pub(crate) fn gradients(
        &self,
        config: &Config,
        model: &Model,
        mut work: impl FnMut(Passes, &lm::Watch) -> Result<Gradients, lm::Error>,
    ) -> Result<Gradients, Error> {
        let mine = self.in_waves(config, 0, |_, passes| work(passes, &|tokens| self.watch(tokens)));
        let mut gradients = shared::agreed(mine)?;
        gradients.sum_over_ranks(model)?;
        Ok(gradients)
    }

    /// Runs `work`, which samples `episodes`, with a wave and passes that fit.
    pub(crate) fn in_waves<T>(
        &self,
        config: &Config,
        episodes: usize,
        mut work: impl FnMut(usize, Passes) -> Result<T, lm::Error>,
    ) -> Result<T, Error> {
        loop {
            let Batches { wave, tokens } = self.batches(config);
            let tried = wave.min(episodes);
            match work(tried, config.passes(tokens)) {
                Err(lm::Error::OutOfMemory) if tried > 1 || tokens > FEWEST_TOKENS => {
                    let wave = if tried > 1 { tried / 2 } else { wave };
                    let tokens = if tokens > FEWEST_TOKENS { tokens / 2 } else { tokens };
                    self.batches.set(Some(Batches { wave, tokens }));
                    self.note(&format!(
                        "the GPU ran out of memory; going on with memory.wave={wave} memory.micro_batch_tokens={tokens}"
                    ));
                }
                outcome => return Ok(outcome?),
            }
        }
    }
}
