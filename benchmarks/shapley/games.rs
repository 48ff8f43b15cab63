//! Games with known values.

use shapley::{Coalition, Method, Settings};

pub(crate) type Utility = Box<dyn Fn(Coalition) -> f64>;

pub(crate) struct Known {
    pub(crate) name: String,
    pub(crate) utility: Utility,
    pub(crate) values: Vec<f64>,
}

impl Known {
    pub(crate) fn players(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn new(
        name: &str,
        values: Vec<f64>,
        utility: impl Fn(Coalition) -> f64 + 'static,
    ) -> Self {
        Self { name: name.into(), utility: Box::new(utility), values }
    }

    /// A table of utilities by mask.
    pub(crate) fn table(name: &str, table: Vec<f64>) -> Self {
        let players = table.len().ilog2() as usize;
        let mut utility = move |s: Coalition| table[s.words()[0] as usize];
        let mut settings = Settings::default();
        settings.method = Method::Exact;
        let exact = shapley::value(&mut utility, players, &settings).expect("a small finite table");
        Self::new(name, exact.players.iter().map(|player| player.value).collect(), utility)
    }

    /// The mean over columns of the members' best score. With one column, an airport game: each
    /// rise from one score to the next is shared by those who reach it.
    pub(crate) fn facility(name: &str, scores: Vec<Vec<f64>>) -> Self {
        let (n, columns) = (scores.len(), scores[0].len());
        let (mut values, mut ranked) = (vec![0.0; n], Vec::new());
        for column in 0..columns {
            let scores = scores.iter().map(|row| row[column] / columns as f64);
            let mut rising: Vec<(usize, f64)> = scores.enumerate().collect();
            rising.sort_by(|a, b| a.1.total_cmp(&b.1));
            let (mut last, mut share) = (0.0, 0.0);
            for (below, &(player, score)) in rising.iter().enumerate() {
                share += (score - last) / (n - below) as f64;
                last = score;
                values[player] += share;
            }
            ranked.push(rising);
        }
        Self::new(name, values, move |s| {
            let best =
                ranked.iter().filter_map(|rising| rising.iter().rfind(|(i, _)| s.contains(*i)));
            best.map(|(_, score)| score).sum()
        })
    }

    /// A dividend for each team that is all present, or with `any`, at all present.
    pub(crate) fn teams(name: &str, n: usize, teams: Vec<(Vec<usize>, f64)>, any: bool) -> Self {
        let mut values = vec![0.0; n];
        for (team, dividend) in &teams {
            team.iter().for_each(|&player| values[player] += dividend / team.len() as f64);
        }
        Self::new(name, values, move |s| {
            let earns = |team: &[usize]| team.iter().any(|&i| s.contains(i) == any) == any;
            teams.iter().filter(|(team, _)| earns(team)).map(|(_, dividend)| dividend).sum()
        })
    }

    /// A function of the members' total weight. Values come from the chance of each total.
    pub(crate) fn of_total(
        name: &str,
        weights: Vec<usize>,
        link: impl Fn(f64) -> f64 + 'static,
    ) -> Self {
        let (n, most) = (weights.len(), weights.iter().sum::<usize>());
        let value = |player: usize| {
            // chance[s][t]: that s of the others seen so far weigh t.
            let mut chance = vec![vec![0.0; most + 1]; n];
            chance[0][0] = 1.0;
            for (seen, &weight) in (1..).zip(weights[..player].iter().chain(&weights[player + 1..]))
            {
                for s in (1..=seen).rev() {
                    let joins = s as f64 / seen as f64;
                    for t in 0..=most {
                        let with = t.checked_sub(weight).map_or(0.0, |t| chance[s - 1][t]);
                        chance[s][t] += joins * (with - chance[s][t]);
                    }
                }
            }
            let gain = |t: usize| link((t + weights[player]) as f64) - link(t as f64);
            (0..=most).map(|t| gain(t) * chance.iter().map(|row| row[t]).sum::<f64>()).sum::<f64>()
                / n as f64
        };
        let values = (0..n).map(value).collect();
        Self::new(
            name,
            values,
            move |s| link(s.members().map(|i| weights[i]).sum::<usize>() as f64),
        )
    }
}
