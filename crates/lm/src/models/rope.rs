//! The frequencies of rotary position embeddings.

use std::f64::consts::TAU;

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rope {
    /// Radians per position, for each pair of a head's elements.
    frequencies: Vec<f32>,
}

#[derive(Deserialize)]
struct Llama3 {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Llama3 {
    /// Slows the waves that turn fewer than `low_freq_factor` times in the original context, keeps
    /// those that turn more than `high_freq_factor` times, and blends those between.
    fn scale(&self, frequency: f64) -> f64 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept = (turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor);
        let kept = kept.clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}

impl Rope {
    /// transformers 5 keeps these settings in `rope_parameters`; earlier versions have
    /// `rope_scaling` and the rest at the top level.
    pub(crate) fn parse(config: &Value, head: usize) -> Result<Self, String> {
        let tables = [&config["rope_scaling"], &config["rope_parameters"], config];
        let find = |key: &str| tables.iter().map(|table| &table[key]).find(|v| !v.is_null());
        let refuse = |what: &str| {
            Err(format!("{what} is not supported; use a model with default, linear or llama3 rope"))
        };
        if find("partial_rotary_factor").is_some_and(|share| share.as_f64() != Some(1.0)) {
            return refuse("partial_rotary_factor");
        }
        if config["rope_interleaved"] == true {
            return refuse("rope_interleaved");
        }
        let scale: Box<dyn Fn(f64) -> f64> =
            match find("rope_type").or(find("type")).and_then(Value::as_str) {
                None | Some("default") => Box::new(|frequency| frequency),
                Some("linear") => {
                    let factor =
                        find("factor").and_then(Value::as_f64).filter(|&factor| factor > 0.0);
                    let factor = factor.ok_or("linear rope needs a positive `factor`")?;
                    Box::new(move |frequency| frequency / factor)
                }
                Some("llama3") => {
                    let table = if tables[0].is_null() { tables[1] } else { tables[0] };
                    let llama3 = Llama3::deserialize(table)
                        .map_err(|error| format!("llama3 rope: {error}"))?;
                    Box::new(move |frequency| llama3.scale(frequency))
                }
                Some(other) => return refuse(&format!("the rope type `{other}`")),
            };
        let base = find("rope_theta").map_or(Some(1e4), Value::as_f64).filter(|&base| base > 0.0);
        let base = base.ok_or("the rope base (rope_theta) must be a positive number")?;
        let frequencies =
            (0..head / 2).map(|pair| scale(base.powf(-2.0 * pair as f64 / head as f64)) as f32);
        Ok(Self { frequencies: frequencies.collect() })
    }

    /// A row for each position: its cosines, then its sines.
    pub(crate) fn turns(&self, positions: &[u32]) -> Vec<f32> {
        // A tree holds few distinct positions, each many times.
        let mut rows = std::collections::HashMap::new();
        let mut turns = Vec::with_capacity(positions.len() * 2 * self.frequencies.len());
        for &position in positions {
            let row: &Vec<f32> = rows.entry(position).or_insert_with(|| {
                let angles = self.frequencies.iter().map(|frequency| position as f32 * frequency);
                angles.clone().map(f32::cos).chain(angles.map(f32::sin)).collect()
            });
            turns.extend(row);
        }
        turns
    }
}
