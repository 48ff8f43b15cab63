//! Stands where the pipeline would be, in a build without the `models` feature.

use std::sync::Arc;

use crate::artifact::Content;
use crate::contract::{Ranking, Recipe};
use crate::retrieval::{Index, Retriever, Search};
use crate::round::{Detector, Objection, Parts, Task};
use crate::types::{Error, Passage, Result};

pub(crate) enum Stack {}

impl Stack {
    pub(crate) fn load(_: Recipe, _: &core_compute::Device) -> Result<Self> {
        Err(Error::at("`[pipeline]`", "it needs fedmark's `models` feature"))
    }

    pub(super) fn install(self: Arc<Self>, _: &Task, _: &mut Parts) {}

    pub(super) fn objection(&self, _: &Content) -> Result<Option<String>> {
        match *self {}
    }
}

pub(crate) enum Orders {}

impl Orders {
    pub(crate) fn load(_: &core_compute::Device) -> Result<Self> {
        Err(Error::at("`risk.model`", "it needs fedmark's `models` feature"))
    }
}

impl Detector for Orders {
    fn judge(&self, _: &Passage) -> Result<Option<Objection>> {
        match *self {}
    }
}

pub(crate) enum Dense {}

impl Dense {
    pub(crate) fn load(_: &Ranking, _: &core_compute::Device) -> Result<Self> {
        Err(Error::at("`task.retriever`", "it needs fedmark's `models` feature"))
    }
}

impl Retriever for Dense {
    fn index<'a>(&self, _: &Search<'a>) -> Result<Index<'a>> {
        match *self {}
    }
}
