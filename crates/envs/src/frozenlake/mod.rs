//! FrozenLake with RAGEN's grid and rewards.

mod lake;

use std::cell::OnceCell;

use core_compute::Stream;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use self::lake::{HORIZON, Lake, SYMBOL_NAMES, Tile, slides};
use crate::claims::{self, Move, Scene, Thing};
use crate::error::check_range;
use crate::grid::{Direction, View};
use crate::split::Split;
use crate::{Claims, Env, Error, Instance, Problems, Seed, Step, Task};

const FORMS: &str = "Your thoughts are checked against the grid. Say where things are, as in \"The \
    goal is at (row, column)\", counted from 0 at the top left, or \"There is a hole above me\", \
    and which ways are open, as in \"Moving up is blocked\" or \"Moving down is free\".";

/// Settings of FrozenLake. The defaults are RAGEN's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FrozenLakeSettings {
    /// The side of the lake: 2 to 16.
    pub size: usize,
    /// The probability that a cell is ice, not a hole.
    pub ice: f64,
    /// The probability that a move goes as intended, rather than sideways.
    pub grip: f64,
    /// Six characters: ice, hole, goal, player, player in a hole, player on the goal.
    pub symbols: String,
    /// Lists the (row, column) of the player, the goal and the holes, before the grid.
    pub coordinates: bool,
}

impl Default for FrozenLakeSettings {
    fn default() -> Self {
        Self { size: 4, ice: 0.8, grip: 1.0 / 3.0, symbols: "_OGPX√".into(), coordinates: false }
    }
}

pub(crate) struct FrozenLake {
    split: Split<Lake>,
    grip: f64,
    view: View<6>,
}

impl FrozenLake {
    pub(crate) fn new(settings: &FrozenLakeSettings) -> Result<Self, Error> {
        let FrozenLakeSettings { size, ice, grip, coordinates, .. } = *settings;
        check_range("size", size, 2..=16)?;
        check_range("ice", ice, 0.0..=1.0)?;
        check_range("grip", grip, 0.0..=1.0)?;
        let view = View::new(&settings.symbols, &SYMBOL_NAMES, coordinates)?;
        let draw = move |stream: &mut Stream, wanted: &dyn Fn(u64) -> bool| {
            Lake::draw(size, ice, stream, wanted)
        };
        Ok(Self { split: Split::generated(draw, None, false)?, grip, view })
    }
}

impl Task for FrozenLake {
    fn start(&self, instance: Instance, luck: Seed) -> Result<Box<dyn Env>, Error> {
        let (lake, Self { grip, view, .. }) = (self.split.problem(instance)?, self);
        let plan = OnceCell::new();
        Ok(Box::new(Crossing { lake, grip: *grip, view: *view, luck: luck.stream(), plan }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.split.caveat(validation_episodes)
    }
}

struct Crossing {
    lake: Lake,
    grip: f64,
    view: View<6>,
    luck: Stream,
    plan: OnceCell<Vec<Vec<Option<Direction>>>>,
}

impl Crossing {
    fn best_move(&self, moves_left: usize) -> Option<Direction> {
        let plan = self.plan.get_or_init(|| self.lake.plan(self.grip));
        plan[moves_left.min(HORIZON).checked_sub(1)?][self.lake.player]
    }

    fn slide(&mut self, aim: Direction) -> Direction {
        let [(_, straight), (one_side, slip), (other_side, _)] = slides(aim, self.grip);
        match self.luck.random::<f64>() {
            draw if draw < straight => aim,
            draw if draw < straight + slip => one_side,
            _ => other_side,
        }
    }
}

impl Env for Crossing {
    fn instructions(&self) -> String {
        let slipping = match self.grip {
            1.0 => String::new(),
            grip => format!(
                " The ice is slippery: {:.0}% of moves go as intended, and the rest go to either side.",
                100.0 * grip
            ),
        };
        format!(
            "You are the player on a frozen lake. Reach the goal without falling into a hole. The \
             edges stop you.{slipping}\n{}",
            self.view.legend()
        )
    }

    fn observation(&self) -> String {
        let things = [("Player", Thing::Player), ("Goal", Thing::Target), ("Holes", Thing::Hole)];
        let places = || things.map(|(label, thing)| (label, self.lake.points(thing)));
        self.view.show(self.lake.render(&self.view.symbols), places)
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if self.lake.underfoot() != Tile::Ice {
            return Ok(Step::too_late(self.lake.underfoot() == Tile::Goal));
        }
        let Some(aim) = Direction::named(action) else {
            return Ok(Step::running(0.0, false));
        };
        let (from, way) = (self.lake.player, self.slide(aim));
        self.lake.player = self.lake.next(from, way);
        Ok(match self.lake.underfoot() {
            Tile::Ice => Step::running(0.0, self.lake.player != from),
            Tile::Hole => Step::ended(0.0, false),
            Tile::Goal => Step::ended(1.0, true),
        })
    }

    fn actions(&self) -> Option<Vec<String>> {
        use Direction::{Down, Left, Right, Up};
        Some([Left, Down, Right, Up].map(|direction| direction.name().to_owned()).into())
    }

    fn best_action(&self) -> Option<String> {
        self.best_action_within(HORIZON)
    }

    fn best_action_within(&self, actions: usize) -> Option<String> {
        self.best_move(actions).map(|direction| direction.name().to_owned())
    }

    fn has_solver(&self) -> bool {
        true
    }

    fn check(&self, thought: &str) -> Option<Claims> {
        Some(claims::check(&self.lake, thought))
    }

    fn describe(&self) -> Option<String> {
        let [me, goal] = [Thing::Player, Thing::Target].map(|thing| self.lake.points(thing)[0]);
        let blocked =
            Direction::ALL.into_iter().filter(|&way| self.lake.attempt(way) == Move::Blocked);
        let blocked =
            blocked.map(|way| format!(" Moving {} is blocked.", way.name().to_lowercase()));
        Some(format!("I am at {me:?}. The goal is at {goal:?}.{}", blocked.collect::<String>()))
    }

    fn claim_forms(&self) -> Option<String> {
        Some(FORMS.into())
    }
}
