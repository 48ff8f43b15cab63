//! What is lost when one player leaves the full coalition.

use super::LayerGame;
use crate::intervals::Estimate;
use crate::{Coalitions, Error};

pub(super) fn estimate(game: &mut LayerGame) -> Result<Estimate, Error> {
    let n = game.players();
    let mut others = Coalitions::new(n);
    (0..n).for_each(|absent| others.push((0..n).filter(|&player| player != absent)));
    Ok(Estimate::exact(game.utilities(&others)?.iter().map(|u| game.full - u).collect()))
}
