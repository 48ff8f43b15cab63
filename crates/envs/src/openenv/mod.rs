//! Environments behind an OpenEnv server.

use serde::{Deserialize, Serialize};

use crate::{Error, Task};

/// The environment's table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {}

pub(crate) fn build(_: &Settings) -> Result<Box<dyn Task>, Error> {
    Err(Error::new("this kind of environment is not built yet"))
}
