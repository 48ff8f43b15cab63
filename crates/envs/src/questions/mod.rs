//! Files of prompts, and how their answers are scored.

use serde::{Deserialize, Serialize};

use crate::{Error, Task};

/// The environment's table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {}

pub(crate) fn build(_: &Settings) -> Result<Box<dyn Task>, Error> {
    Err(Error::new("this kind of environment is not built yet"))
}

pub(crate) fn build_math(_: &Settings) -> Result<Box<dyn Task>, Error> {
    Err(Error::new("this kind of environment is not built yet"))
}
