//! An agent that is a Python function.

use envs::agent::{Agent, Gateway, Verdict};
use envs::{Env, Error, Instance, Seed, Task};
use pyo3::prelude::*;

use crate::GLANCE;
use crate::train::seed;

const CRASHED: &str = "agent crashed";

#[derive(FromPyObject)]
pub(crate) struct Function {
    /// From a seed, a base URL and a key to an episode that is under way.
    begin: Py<PyAny>,
    rows: usize,
    workers: usize,
    timeout: f64,
    ignore: Vec<String>,
}

impl Agent for Function {
    fn play(&self, instance: Instance, gateway: &dyn Gateway) -> Result<Verdict, Error> {
        let crashed = |error: PyErr| Error::remote(CRASHED, format!("it raised {error}"));
        let begun = Python::attach(|py| {
            self.begin.call1(py, (seed(instance), gateway.base_url(), gateway.api_key()))
        });
        let episode = begun.map_err(crashed)?;
        while gateway.idle().is_some_and(|idle| idle.as_secs_f64() < self.timeout) {
            let wait = |py: Python| {
                episode
                    .call_method1(py, "wait", (GLANCE.as_secs_f64(),))?
                    .extract::<Option<String>>(py)
            };
            if let Some(verdict) = Python::attach(wait).map_err(crashed)? {
                return serde_json::from_str(&verdict).map_err(|error| {
                    let detail = format!("it returned {verdict:.200}: {error}; return a reward, or a mapping that has one as `reward`");
                    Error::remote("agent answered nonsense", detail)
                });
            }
        }
        Python::attach(|py| episode.call_method0(py, "cancel")).map_err(crashed)?;
        let detail = format!(
            "it neither called the policy nor returned for {} s; raise `timeout`",
            self.timeout
        );
        Err(Error::remote("agent timed out", detail))
    }

    fn ignored(&self) -> &[String] {
        &self.ignore
    }
}

impl Task for Function {
    fn start(&self, _: Instance, _: Seed) -> Result<Box<dyn Env>, Error> {
        Err(envs::agent::no_env())
    }

    fn agent(&self) -> Option<&dyn Agent> {
        Some(self)
    }

    fn rows(&self) -> Option<usize> {
        Some(self.rows)
    }

    fn concurrency(&self) -> Option<usize> {
        Some(self.workers)
    }
}
