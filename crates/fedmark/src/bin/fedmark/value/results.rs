//! A valuation as JSON, as text and as a page.

use report::{IntervalPlot, Page, number};
use serde::Serialize;
use shapley::{IntervalKind, Method, PlayerValue, Settings, Valuation};

use super::job::Work;
use crate::output::{duration, fixed, table};

/// The most players drawn on the page. Its table lists them all.
const MAX_PLOTTED: usize = 200;

#[derive(Serialize)]
pub(super) struct Results {
    method: &'static str,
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
        let [value, error, low, high] =
            [value, std_error, lower, upper].map(|x| fixed(x, decimals));
        [self.id.clone(), value, error, low, high]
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
        let Valuation { method, calls, players, stopped_early, empty, full, .. } = valuation;
        let names = names.unwrap_or_else(|| (0..players.len()).map(|i| i.to_string()).collect());
        let players = names.into_iter().zip(players).map(|(id, estimate)| Player { id, estimate });
        let (kind, device, players) =
            (valuation.intervals, settings.device.to_string(), players.collect());
        let intervals = Intervals { kind, alpha: settings.alpha, assumes: kind.assumption() };
        Self {
            method: method.name(),
            calls,
            work,
            device,
            stopped_early,
            empty,
            full,
            intervals,
            players,
        }
    }

    /// Of KNN-Shapley, which is exact and calls nothing.
    pub(super) fn of_rows(values: Vec<(String, f64)>, full: f64) -> Self {
        let player = |(id, value)| {
            let mut estimate = PlayerValue::default();
            (estimate.value, estimate.lower, estimate.upper) = (value, value, value);
            Player { id, estimate }
        };
        let (kind, players) = (IntervalKind::Exact, values.into_iter().map(player).collect());
        let intervals = Intervals {
            kind,
            alpha: Settings::default().alpha,
            assumes: "Nothing was sampled: the values are exact.",
        };
        let device = Settings::default().device.to_string();
        Self {
            method: "knn",
            calls: 0,
            work: None,
            device,
            stopped_early: false,
            empty: 0.0,
            full,
            intervals,
            players,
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
        let mut plot = IntervalPlot::new(title);
        for Player { id, estimate } in ranked.iter().take(MAX_PLOTTED) {
            plot = plot.row(id, estimate.value, estimate.lower, estimate.upper);
        }
        let (mut table, decimals) = (report::Table::new(HEADER).align_right(1..), self.decimals());
        ranked.iter().for_each(|player| _ = table.row(player.cells(decimals)));

        let mut page = Page::new("Players' values");
        let section = page.section("Values").paragraph(self.effort()).paragraph(self.guarantee());
        section.intervals(&plot.reference("zero", 0.0));
        page.section("Figures").table(&table);
        page.render()
    }

    /// Enough for five digits of the largest value.
    fn decimals(&self) -> usize {
        let largest = self.players.iter().map(|own| own.estimate.value.abs()).fold(0.0, f64::max);
        if largest == 0.0 { 0 } else { (4.0 - largest.log10().floor()).max(0.0) as usize }
    }

    fn effort(&self) -> String {
        let reused = match self.work {
            Some(Work { reused: reused @ 1.., .. }) => format!(", {reused} of them from the store"),
            _ => String::new(),
        };
        let early = if self.stopped_early { ", stopped early" } else { "" };
        let (empty, full) = (number(self.empty), number(self.full));
        let ends = format!("The utility is {empty} with nobody and {full} with everybody.");
        format!("Method {}, {} calls{reused}{early}. {ends}", self.method, self.calls)
    }

    fn guarantee(&self) -> String {
        let Intervals { kind, alpha, assumes } = self.intervals;
        let rate = format!("Intervals: {kind}, at a miss rate of {alpha}. ");
        if kind == IntervalKind::Exact { assumes.to_owned() } else { rate + assumes }
    }
}

#[derive(Serialize)]
pub(super) struct DryRun {
    pub(super) method: Method,
    pub(super) calls: usize,
    /// Made to time the command.
    pub(super) evaluated: usize,
    /// Evaluations of this utility that the store holds.
    pub(super) stored: usize,
    /// Spent in the utility if nothing is reused. A table takes none.
    pub(super) seconds: f64,
}

impl DryRun {
    pub(super) fn describe(&self) -> String {
        let (Self { method, calls, evaluated, stored, .. }, time) = (self, duration(self.seconds));
        let mut text = format!("Method {method} makes at most {calls} calls, which take {time}.");
        if *evaluated > 0 {
            text += &format!(" The command was timed on {evaluated} coalitions.");
        }
        if *stored > 0 {
            text += " That assumes no reuse; it takes less if the run asks for any of the ";
            text += &format!("{stored} stored evaluations.");
        }
        text
    }
}
