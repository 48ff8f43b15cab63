//! `ragen host`.

use std::net::{IpAddr, TcpListener};
use std::path::{Path, PathBuf};

use clap::{ValueEnum, value_parser};
use files::cli;
use gateway::Settings;
use lm::{Model, Source};
use ragen_rl::{Error, Job};
use serde_json::json;

/// A key among the arguments would show in every list of processes.
const KEY: &str = "RAGEN_API_KEY";

#[derive(clap::Args)]
pub(crate) struct Host {
    /// A Hugging Face name, a model's folder or a run folder
    #[arg(value_name = "MODEL|RUN")]
    model: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// The address to listen on. For any but a loopback address, set the API key that clients must
    /// send in RAGEN_API_KEY
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The step of the checkpoint to serve [default: the one that validated best]
    #[arg(long, value_name = "N")]
    step: Option<usize>,
    /// A LoRA adapter to apply, as a peft folder
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// The precision to compute in [default: the run's, or the faster on this device]
    #[arg(long)]
    precision: Option<Precision>,
    /// The most tokens in a prompt and its reply together, unless the model's own limit is lower
    #[arg(long, value_name = "N", default_value_t = Settings::default().context_tokens as u32, value_parser = value_parser!(u32).range(2..=1 << 20))]
    context: u32,
    /// The most replies to sample at once [default: 32, or as many full contexts as fit in memory]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    batch: Option<u16>,
    /// The most requests that may be open at once
    #[arg(long, value_name = "N", default_value_t = Settings::default().queue as u16, value_parser = value_parser!(u16).range(1..))]
    queue: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    Bf16,
}

impl Host {
    /// Prints the base URL once it can answer, and serves until the process is ended.
    pub(crate) fn run(&self, job: &Job, json: bool) -> Error {
        match self.prepare(job, json) {
            Ok((model, listener, settings)) => {
                gateway::host(&model, listener, &settings, &|_| Ok(())).into()
            }
            Err(error) => error,
        }
    }

    fn prepare(&self, job: &Job, json: bool) -> Result<(Model, TcpListener, Settings), Error> {
        let (mut settings, path) = (Settings::default(), Path::new(&self.model));
        settings.key =
            std::env::var(KEY).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        if settings.key.is_none() && !self.host.is_loopback() {
            return Err(Error::Input(format!(
                "anyone who can reach {} could use the model; set a key in {KEY}, or \
                 leave out --host",
                self.host
            )));
        }
        (settings.context_tokens, settings.queue) = (self.context as usize, self.queue.into());
        // Clients need not learn where a folder lies.
        let folder =
            path.canonicalize().ok().and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        settings.name = folder.unwrap_or_else(|| self.model.clone());
        let listener = crate::one_env::listen((self.host, self.port).into())?;

        let precision = self.precision.map(|precision| match precision {
            Precision::F32 => lm::Precision::F32,
            Precision::Bf16 => lm::Precision::Bf16,
        });
        let mut model;
        (model, settings.template) = match ragen_rl::hosted(job, path, self.step, precision) {
            Some(run) => run.map(|(model, prompt)| (model, prompt.template))?,
            None if self.step.is_some() => {
                return Err(Error::Input("--step needs a run folder".into()));
            }
            None => {
                let source = Source::open(&self.model, |line| cli::note(line))?;
                (
                    Model::load_frozen(&source, &job.device, precision.unwrap_or_default())?,
                    Default::default(),
                )
            }
        };
        self.adapter.iter().try_for_each(|folder| model.load_adapter(folder))?;
        let fitting =
            ragen_rl::contexts_that_fit(job, model.source().shape(), settings.context_tokens);
        match (self.batch, fitting) {
            (Some(batch), _) => settings.batch = batch.into(),
            (None, Some(fitting)) if fitting < settings.batch => {
                settings.batch = fitting.max(1);
                cli::note(format_args!(
                    "free memory allows {} replies at once; for more, lower --context",
                    settings.batch
                ));
            }
            (None, _) => {}
        }
        // This refuses a model that has no chat template.
        model.source().tokenizer().chat(&[lm::Message::new("user", "-")])?;

        let failed =
            |error: &dyn std::error::Error| Error::Failed(format!("cannot serve: {error}"));
        let url = format!("http://{}/v1", listener.local_addr().map_err(|error| failed(&error))?);
        let line = if json {
            json!({"url": url}).to_string()
        } else {
            format!("serving {} at {url}", settings.name)
        };
        cli::print(line).map_err(|error| failed(&error))?;
        Ok((model, listener, settings))
    }
}
