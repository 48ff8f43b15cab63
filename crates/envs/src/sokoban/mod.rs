//! Sokoban with RAGEN's grid and rewards.

mod board;
mod generate;
mod pull;
mod pull_one;
mod scene;
mod solve;
#[cfg(test)]
mod tests;
mod xsb;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::path::PathBuf;

use core_compute::Stream;
use serde::{Deserialize, Serialize};

use self::board::{Level, Outcome, SYMBOL_NAMES};
use self::generate::{Generator, MAX_BOXES, MAX_SIZE};
use crate::claims::{self, Scene, Thing};
use crate::error::check_range;
use crate::grid::{Direction, View};
use crate::split::Split;
use crate::{Claims, Env, Error, Instance, Problems, Seed, Step, Task};

const MOVE_REWARD: f64 = -0.1;
/// For pushing a box onto a target, and taken back for pushing it off.
const BOX_REWARD: f64 = 1.0;
const SOLVED_REWARD: f64 = 10.0;

/// Settings of Sokoban. The defaults are RAGEN's SimpleSokoban.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SokobanSettings {
    /// The side of a generated room, walls included: 5 to 16.
    pub size: usize,
    /// Boxes in a generated room: 1 to 8.
    pub boxes: usize,
    /// The level generator plays up to `search_depth − 2` moves backwards from a solved room: 3 to
    /// 10,000.
    pub search_depth: usize,
    /// Seven characters: wall, floor, target, box, box on target, player, player on target.
    pub symbols: String,
    /// Lists the (row, column) of the player, the boxes and the targets, before the grid.
    pub coordinates: bool,
    /// Never repeats a generated validation level. This is harder than RAGEN's set, where easy
    /// levels recur.
    pub distinct_validation: bool,
    /// An XSB or Boxoban file to play instead of generated levels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub levels: Option<PathBuf>,
    /// A file to validate on. Without it, one room in eight is held out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_levels: Option<PathBuf>,
}

impl Default for SokobanSettings {
    fn default() -> Self {
        Self {
            size: 6,
            boxes: 1,
            search_depth: 300,
            symbols: "#_OX√PS".into(),
            coordinates: false,
            distinct_validation: false,
            levels: None,
            validation_levels: None,
        }
    }
}

pub(crate) struct Sokoban {
    split: Split<Level>,
    view: View<7>,
}

impl Sokoban {
    pub(crate) fn new(settings: &SokobanSettings) -> Result<Self, Error> {
        let SokobanSettings { size, boxes, search_depth, .. } = *settings;
        check_range("size", size, 5..=MAX_SIZE)?;
        check_range("boxes", boxes, 1..=MAX_BOXES)?;
        check_range("search_depth", search_depth, 3..=10_000)?;
        let view = View::new(&settings.symbols, &SYMBOL_NAMES, settings.coordinates)?;
        let generator = Generator { size, boxes, search_depth };
        let draw = move |stream: &mut Stream, wanted: &dyn Fn(u64) -> bool| {
            generator.draw(stream, |room| wanted(room.fingerprint()))
        };
        let held = settings.validation_levels.as_deref().map(xsb::read).transpose()?;
        let split = match &settings.levels {
            Some(path) => Split::listed(xsb::read(path)?, held),
            None => Split::generated(draw, held, settings.distinct_validation)?,
        };
        Ok(Self { split, view })
    }
}

impl Task for Sokoban {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        let level = self.split.problem(instance)?;
        Ok(Box::new(Game { level, view: self.view, plan: OnceCell::new() }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.split.caveat(validation_episodes)
    }
}

struct Game {
    level: Level,
    view: View<7>,
    /// Found when first asked for, and kept for as long as play follows it. A search that found
    /// nothing is not repeated.
    plan: OnceCell<Option<VecDeque<Direction>>>,
}

impl Game {
    fn best_move(&self) -> Option<Direction> {
        let plan = self.plan.get_or_init(|| solve::solve(&self.level).map(VecDeque::from));
        plan.as_ref()?.front().copied()
    }

    fn follow_plan(&mut self, moved: Direction) {
        if let Some(Some(plan)) = self.plan.get_mut()
            && plan.pop_front() != Some(moved)
        {
            self.plan.take();
        }
    }
}

impl Env for Game {
    fn instructions(&self) -> String {
        format!(
            "You are the player in a Sokoban puzzle. Push every box onto a target. Walking into a \
             box pushes it, unless a wall or another box is behind it. You cannot pull a box.\n\
             {}",
            self.view.legend()
        )
    }

    fn observation(&self) -> String {
        let things = [("Player", Thing::Player), ("Boxes", Thing::Box), ("Targets", Thing::Target)];
        let places = || things.map(|(label, thing)| (label, self.level.points(thing)));
        self.view.show(self.level.render(&self.view.symbols), places)
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if self.level.is_solved() {
            return Ok(Step::too_late(true));
        }
        let Some(direction) = Direction::named(action) else {
            return Ok(Step::running(0.0, false));
        };
        let placed = match self.level.play(direction) {
            Outcome::Blocked => return Ok(Step::running(MOVE_REWARD, false)),
            Outcome::Walk { .. } => 0.0,
            Outcome::Push { from, to } => {
                let room = &self.level.room;
                f64::from(room.is_target(to)) - f64::from(room.is_target(from))
            }
        };
        self.follow_plan(direction);
        let reward = MOVE_REWARD + placed * BOX_REWARD;
        Ok(if self.level.is_solved() {
            Step::ended(reward + SOLVED_REWARD, true)
        } else {
            Step::running(reward, true)
        })
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(Direction::ALL.map(|direction| direction.name().to_owned()).into())
    }

    fn best_action(&self) -> Option<String> {
        self.best_move().map(|direction| direction.name().to_owned())
    }

    fn has_solver(&self) -> bool {
        true
    }

    fn check(&self, thought: &str) -> Option<Claims> {
        Some(claims::check(&self.level, thought))
    }

    fn describe(&self) -> Option<String> {
        Some(scene::describe(&self.level, self.best_move()))
    }

    fn claim_forms(&self) -> Option<String> {
        Some(scene::FORMS.into())
    }
}
