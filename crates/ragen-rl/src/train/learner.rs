//! The models that a run trains, with their optimisers.

use std::path::Path;

use core_compute::Seed;
use lm::{AdamW, Model, Source};

use crate::settings::{Config, Critic, SCRATCH};
use crate::{Error, Job};

pub(crate) struct Trained {
    pub model: Model,
    pub optimiser: AdamW,
}

impl Trained {
    pub(crate) fn new(model: Model, config: &Config) -> Self {
        let mut optimiser = AdamW::default();
        optimiser.betas = config.optimiser.betas;
        optimiser.weight_decay = config.optimiser.weight_decay;
        optimiser.max_norm = config.optimiser.gradient_norm;
        Self { model, optimiser }
    }
}

pub(crate) struct Learner {
    pub policy: Trained,
    pub critic: Option<Trained>,
    /// The policy as reinforcement learning found it, if a KL term needs that.
    pub reference: Option<Model>,
    pub teacher: Option<Model>,
    /// Under `rollout.overlap`: the policy before the last update, which samples this step's episodes.
    pub behaviour: Option<Model>,
}

/// The file of a checkpoint that holds the policy's trained weights.
pub(crate) const POLICY: &str = "policy.safetensors";

impl Learner {
    /// The critic and the reference start as copies of the policy, and share its weights until they
    /// differ. With an adapter, all three share the frozen model for good.
    pub(crate) fn new(policy: Model, teacher: Option<Model>, config: &Config) -> Self {
        let critic = (config.critic() == Some(Critic::Separate)).then(|| {
            let mut critic = policy.clone();
            critic.add_value_head(weight_seed(config));
            Trained::new(critic, config)
        });
        let reference = (config.kl.coefficient > 0.0).then(|| policy.clone());
        Self { policy: Trained::new(policy, config), critic, reference, teacher, behaviour: None }
    }

    pub(crate) fn save(&self, folder: &Path) -> Result<(), Error> {
        for (trained, [weights, moments]) in
            [Some(&self.policy), self.critic.as_ref()].into_iter().flatten().zip(FILES)
        {
            trained.model.save_trained(&folder.join(weights))?;
            trained.optimiser.save(&trained.model, &folder.join(moments))?;
        }
        Ok(self
            .behaviour
            .iter()
            .try_for_each(|model| model.save_trained(&folder.join(BEHAVIOUR)))?)
    }

    /// A branch may have a critic that the checkpoint lacks, which then starts untrained.
    pub(crate) fn load(&mut self, folder: &Path, config: &Config) -> Result<(), Error> {
        let critic = self.critic.as_mut().filter(|_| folder.join(FILES[1][0]).exists());
        for (trained, [weights, moments]) in
            [Some(&mut self.policy), critic].into_iter().flatten().zip(FILES)
        {
            trained.model.load_trained(&folder.join(weights))?;
            trained.optimiser.load(&trained.model, &folder.join(moments))?;
        }
        let file = folder.join(BEHAVIOUR);
        self.behaviour =
            (config.rollout.overlap && file.exists()).then(|| self.policy.model.clone());
        Ok(self.behaviour.iter_mut().try_for_each(|model| model.load_trained(&file))?)
    }
}

const BEHAVIOUR: &str = "behaviour.safetensors";
const FILES: [[&str; 2]; 2] = [
    [POLICY, "policy-optimiser.safetensors"],
    ["critic.safetensors", "critic-optimiser.safetensors"],
];

fn weight_seed(config: &Config) -> Seed {
    Seed::new(config.seed).named("weights")
}

/// The model that the settings name, without its weights. One from scratch has tokens for `words`.
pub(crate) fn source(
    job: &Job,
    config: &Config,
    words: &[String],
    revision: Option<&str>,
) -> Result<Source, Error> {
    Ok(match config.model.as_str() {
        SCRATCH => Source::scratch(&config.scratch, words, weight_seed(config))?,
        name => Source::open_revision(name, revision, |line| job.note(line))?,
    })
}

/// The policy before any training: the model, with its adapter and value head if it has them.
pub(crate) fn initial_policy(job: &Job, config: &Config, source: &Source) -> Result<Model, Error> {
    let (device, precision, lora) = (&job.device, config.memory.precision, &config.lora);
    let mut model = match config.base_bits() {
        Some(bits) => Model::load_quantised(source, device, precision, bits),
        None if config.is_adapted() => Model::load_frozen(source, device, precision),
        None => Model::load(source, device, precision),
    }?;
    if let Some(folder) = &config.adapter {
        model.load_adapter(folder)?;
    }
    if config.lora.rank > 0 {
        model.add_adapter_to(&lora.target_modules, lora.rank, lora.alpha, weight_seed(config))?;
    }
    if config.critic() == Some(Critic::Head) {
        model.add_value_head(weight_seed(config));
    }
    Ok(model)
}
