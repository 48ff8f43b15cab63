//! A valuation as JSON, as text and as a page.

use report::{IntervalPlot, Page, number};
use serde::Serialize;
use shapley::{IntervalKind, Method, Plan, PlayerValue, Settings, Valuation};

use super::job::{Trial, Work};
use crate::output::{duration, fixed, table};

/// The most players drawn on the page. Its table lists them all.
const MAX_PLOTTED: usize = 200;

#[derive(Serialize)]
pub(super) struct Results {
    method: Method,
    calls: usize,
    #[serde(flatten)]
    work: Option<Work>,
    device: String,
    stopped_early: bool,
    empty: f64,
    full: f64,
    intervals: Intervals,
    players: Vec<Player>,
}

#[derive(Serialize)]
struct Intervals {
    kind: IntervalKind,
    alpha: f64,
    assumes: &'static str,
}

#[derive(Serialize)]
struct Player {
    id: String,
    #[serde(flatten)]
    estimate: PlayerValue,
}

impl Player {
    fn cells(&self, decimals: usize) -> [String; 5] {
        let PlayerValue { value, std_error, lower, upper, .. } = self.estimate;
        let [value, std_error, lower, upper] =
            [value, std_error, lower, upper].map(|x| fixed(x, decimals));
        [self.id.clone(), value, std_error, lower, upper]
    }
}

const HEADER: [&str; 5] = ["player", "value", "std error", "lower", "upper"];

impl Results {
    /// Players without `names` go by their numbers.
    pub(super) fn new(
        valuation: Valuation,
        names: Option<Vec<String>>,
        settings: &Settings,
        work: Option<Work>,
    ) -> Self {
        let Valuation {
            method, calls, players, intervals: kind, stopped_early, empty, full, ..
        } = valuation;
        let names = names.unwrap_or_else(|| (0..players.len()).map(|i| i.to_string()).collect());
        let players = names.into_iter().zip(players).map(|(id, estimate)| Player { id, estimate });
        let intervals = Intervals { kind, alpha: settings.alpha, assumes: kind.assumption() };
        Self {
            method,
            calls,
            work,
            device: settings.device.to_string(),
            stopped_early,
            empty,
            full,
            intervals,
            players: players.collect(),
        }
    }

    pub(super) fn describe(&self) -> String {
        let decimals = self.decimals();
        let table = table(HEADER, 1..5, self.players.iter().map(|player| player.cells(decimals)));
        format!("{table}\n{}\n{}", self.effort(), self.guarantee())
    }

    pub(super) fn page(&self) -> String {
        let mut ranked: Vec<&Player> = self.players.iter().collect();
        ranked.sort_by(|a, b| b.estimate.value.total_cmp(&a.estimate.value));
        let title = match ranked.len() {
            ..=MAX_PLOTTED => "Each player's value, highest first".to_owned(),
            all => format!("The {MAX_PLOTTED} highest values of {all}"),
        };
        let plot =
            ranked.iter().take(MAX_PLOTTED).fold(IntervalPlot::new(title), |plot, player| {
                let PlayerValue { value, lower, upper, .. } = player.estimate;
                plot.row(&player.id, value, lower, upper)
            });
        let mut table = report::Table::new(HEADER).align_right(1..);
        let decimals = self.decimals();
        for player in ranked {
            table.row(player.cells(decimals));
        }

        let mut page = Page::new("Players' values");
        page.section("Values")
            .paragraph(self.effort())
            .paragraph(self.guarantee())
            .intervals(&plot.reference("zero", 0.0));
        page.section("Figures").table(&table);
        page.render()
    }

    /// Enough for five digits of the largest value.
    fn decimals(&self) -> usize {
        let largest =
            self.players.iter().map(|player| player.estimate.value.abs()).fold(0.0, f64::max);
        if largest == 0.0 { 0 } else { (4.0 - largest.log10().floor()).max(0.0) as usize }
    }

    fn effort(&self) -> String {
        let reused = match self.work {
            Some(Work { reused: reused @ 1.., .. }) => format!(", {reused} of them from the store"),
            _ => String::new(),
        };
        let early = if self.stopped_early { ", stopped early" } else { "" };
        format!(
            "Method {}, {} calls{reused}{early}. The utility is {} with nobody and {} with everybody.",
            self.method,
            self.calls,
            number(self.empty),
            number(self.full)
        )
    }

    fn guarantee(&self) -> String {
        match &self.intervals {
            Intervals { kind: IntervalKind::Exact, assumes, .. } => (*assumes).to_owned(),
            Intervals { kind, alpha, assumes } => {
                format!("Intervals: {kind}, at a miss rate of {alpha}. {assumes}")
            }
        }
    }
}

#[derive(Serialize)]
pub(super) struct DryRun {
    method: Method,
    calls: usize,
    /// Made to time the command.
    evaluated: usize,
    stored: usize,
    /// Spent in the utility if nothing is reused. A table takes none.
    seconds: f64,
}

impl DryRun {
    pub(super) fn new(plan: Plan, trial: Option<Trial>) -> Self {
        let Trial { evaluated, stored, seconds } =
            trial.unwrap_or(Trial { evaluated: 0, stored: 0, seconds: 0.0 });
        Self { method: plan.method, calls: plan.calls, evaluated, stored, seconds }
    }

    pub(super) fn describe(&self) -> String {
        let Self { method, calls, evaluated, stored, seconds } = self;
        let mut text = format!(
            "Method {method} makes at most {calls} calls, which take {}.",
            duration(*seconds)
        );
        if *evaluated > 0 {
            text += &format!(" The command was timed on {evaluated} coalitions.");
        }
        if *stored > 0 {
            text += &format!(
                " That is with no reuse; it takes less if the run asks for any of the {stored} stored evaluations."
            );
        }
        text
    }
}
