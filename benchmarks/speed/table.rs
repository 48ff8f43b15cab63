//! The results as Markdown, and as a page with a plot.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use lm::Precision;
use report::{IntervalPlot, Page, Table};
use serde_json::Value;

use crate::rows::{Program, Work};
use crate::side::Round;
use crate::{Measured, Result, Timed};

const HEADINGS: [&str; 9] = [
    "Work",
    "Peer",
    "Ours",
    "Theirs",
    "Ratio",
    "Target",
    "Peak GB, ours : theirs",
    "Share of limit",
    "Rounds",
];

/// A time or a ratio: the median, between the quartiles or, of fewer than five, the extremes.
#[derive(Clone, Copy)]
struct Spread([f64; 3]);

impl Spread {
    fn of(timed: &Timed) -> Self {
        let mut sorted: Vec<_> = timed.rounds.iter().map(|round| round.seconds).collect();
        sorted.sort_by(f64::total_cmp);
        let (last, quarter) = (sorted.len() - 1, (sorted.len() - 1) / 4);
        let median = (sorted[last / 2] + sorted[last.div_ceil(2)]) / 2.0;
        Self([sorted[quarter], median, sorted[last - quarter]])
    }

    fn over(self, other: Self) -> Self {
        Self([0, 1, 2].map(|i| self.0[i] / other.0[2 - i]))
    }

    fn text(self, unit: &str) -> String {
        let decimals = (2.0 - self.0[1].log10().floor()).clamp(0.0, 3.0) as usize;
        let [low, median, high] = self.0.map(|x| format!("{x:.decimals$}"));
        let range =
            if self.0[0] == self.0[2] { String::new() } else { format!(" ({low}–{high})") };
        format!("{median}{unit}{range}")
    }

    fn time(self) -> String {
        if self.0[1] < 1.0 { Self(self.0.map(|x| x * 1e3)).text(" ms") } else { self.text(" s") }
    }
}

/// One of our sides beside one peer, or alone.
struct Line<'a> {
    row: &'a Measured,
    ours: &'a Timed,
    peer: Option<&'a Timed>,
}

fn lines(all: &[Measured]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for row in all {
        for ours in row.sides.iter().filter(|timed| timed.side.is_ours()) {
            let is_peer = |t: &&Timed| !t.side.is_ours() && t.side.precision == ours.side.precision;
            let peers: Vec<_> = row.sides.iter().filter(is_peer).map(Some).collect();
            let peers = if peers.is_empty() { vec![None] } else { peers };
            lines.extend(peers.into_iter().map(|peer| Line { row, ours, peer }));
        }
    }
    lines
}

impl Line<'_> {
    fn work(&self) -> String {
        let precision = match (self.row.work, self.ours.side.precision) {
            (Work::Marginals { .. } | Work::Knn { .. }, _) => "f64",
            (_, Precision::Bf16) => "bf16",
            _ => "f32",
        };
        let sharing = if self.ours.side.program == Program::Unshared { ", unshared" } else { "" };
        format!("{}{sharing}, {precision}", self.row.work)
    }

    fn ratio(&self) -> Option<Spread> {
        Some(Spread::of(self.peer?).over(Spread::of(self.ours)))
    }

    fn target(&self) -> Option<f64> {
        self.ours.side.target.or(self.peer?.side.target)
    }

    fn cells(&self) -> [String; 9] {
        let peak = |timed: &Timed| {
            let peaks = timed.rounds.iter().filter_map(|round| round.peak_bytes);
            peaks.reduce(f64::max).map_or("–".into(), |bytes| format!("{:.2}", bytes / 1e9))
        };
        let round = Round { seconds: Spread::of(self.ours).0[1], ..self.ours.rounds[0].clone() };
        let (share, limit) = self.row.limits.share(&round, self.ours.side.precision);
        let verdict = |(target, ratio): (f64, Spread)| {
            format!("{target}×{}", if ratio.0[1] < target { ", missed" } else { "" })
        };
        let shown = |cell: Option<String>| cell.unwrap_or("–".into());
        [
            self.work(),
            shown(self.peer.map(|peer| peer.name.clone())),
            Spread::of(self.ours).time(),
            shown(self.peer.map(|peer| Spread::of(peer).time())),
            shown(self.ratio().map(|ratio| ratio.text("×"))),
            shown(self.target().zip(self.ratio()).map(verdict)),
            format!("{} : {}", peak(self.ours), shown(self.peer.map(peak))),
            format!("{:.0}% of {limit}", 100.0 * share),
            self.ours.rounds.len().to_string(),
        ]
    }
}

fn by_device(all: &[Measured]) -> impl Iterator<Item = (String, &[Measured])> {
    all.chunk_by(|a, b| a.hardware == b.hardware).map(|rows| {
        let best = |limit: fn(&Measured) -> f64| rows.iter().map(limit).fold(0.0, f64::max) / 1e9;
        let about = format!(
            "{} on {}. Measured limits: {:.0} GB/s copied, {:.0} GFLOP/s in f32 and {:.0} in bf16.",
            rows[0].sides[0].name,
            rows[0].hardware,
            best(|row| row.limits.bandwidth),
            best(|row| row.limits.rates[0]),
            best(|row| row.limits.rates[1]),
        );
        (about, rows)
    })
}

pub(crate) fn markdown(all: &[Measured]) -> String {
    let mut text = String::new();
    for (about, rows) in by_device(all) {
        text += &format!("{about}\n\n| {} |\n|{}\n", HEADINGS.join(" | "), "---|".repeat(9));
        text.extend(lines(rows).iter().map(|line| format!("| {} |\n", line.cells().join(" | "))));
    }
    text
}

pub(crate) fn page(all: &[Measured], criterion: &Path) -> Result<String> {
    let mut page = Page::new("Speed");
    for (about, rows) in by_device(all) {
        let mut table = Table::new(HEADINGS).align_right(2..);
        let mut plot = IntervalPlot::new("The peer's time over ours").reference("as fast", 1.0);
        for line in lines(rows) {
            table.row(line.cells());
            if let Some((peer, Spread([low, median, high]))) = line.peer.zip(line.ratio()) {
                let peer = peer.name.split(' ').next().unwrap_or_default();
                plot = plot.row(format!("{}: {peer}", line.work()), median, low, high);
            }
        }
        page.section(&rows[0].hardware).paragraph(about).intervals(&plot).table(&table);
    }
    let mut table = Table::new(["Kernel", "Median, with its 95% interval"]);
    for cells in kernels(criterion)? {
        table.row(cells);
    }
    page.section("Every kernel on every backend").table(&table);
    Ok(page.render())
}

/// The latest result of each criterion benchmark under `folder`.
fn kernels(folder: &Path) -> Result<BTreeSet<[String; 2]>> {
    let read = |name: &str| -> Result<Value> {
        Ok(serde_json::from_str(&fs::read_to_string(folder.join("new").join(name))?)?)
    };
    let mut found = BTreeSet::new();
    if folder.join("new").is_dir() {
        let (name, median) = (read("benchmark.json")?, read("estimates.json")?["median"].take());
        let interval = &median["confidence_interval"];
        let ends = [&interval["lower_bound"], &median["point_estimate"], &interval["upper_bound"]];
        let [Some(low), Some(median), Some(high)] = ends.map(Value::as_f64) else {
            return Err(format!("{} holds no median; delete it", folder.display()).into());
        };
        let time = Spread([low, median, high].map(|nanoseconds| nanoseconds / 1e9)).time();
        found.insert([name["full_id"].as_str().unwrap_or_default().into(), time]);
    }
    for entry in fs::read_dir(folder).into_iter().flatten() {
        found.extend(kernels(&entry?.path())?);
    }
    Ok(found)
}
