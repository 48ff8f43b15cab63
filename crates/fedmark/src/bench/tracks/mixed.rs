//! One market with a useful and a useless artifact of each type. The reader alone is poor at
//! all its queries, so that each type has something to add: blanks to fill from an article, headlines
//! to send to desks whose names say nothing, and replies to choose between.

use serde_json::json;

use super::blanks::{self, passage};
use super::news::{self, Labels, OFF_TOPIC, PLAIN, Trainer, with_noise};
use super::{Source, safety};
use crate::artifact::Update;
use crate::bench::data::{self, Article};
use crate::bench::draft::{Draft, Stall};
use crate::bench::fever::noise;
use crate::contract::{Recipe, Template};
use crate::round::Question;
use crate::types::{Digest, Error, Kind, Result, SecretKey, to_json};
use crate::utility::Features;

/// The contract's template has no place for demonstrations.
const TEMPLATE: &str = "{context}{query}";
const DESKS: Labels = ["A", "B", "C", "D"];
const EPSILON: u32 = 8;

pub(super) fn draft(source: &Source) -> Result<Draft> {
    let Source { shape, data, seed, .. } = *source;
    let (count, random) = (source.examples(), &mut seed.named("mixed").stream());
    let (mut news, mut pairs) = (data::news(data, random)?, data::pairs(data, random)?);
    let mut cases = data::cases(data, random)?;
    let (mut passages, mut cards) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (card, size) in cards.iter_mut().zip([shape.queries, shape.test]) {
        card.extend(blanks::deal(&mut news, size, random)?);
        let desk =
            |of: &Article| Question { evidence: vec![passage(of)], ..news::question(of, DESKS) };
        card.extend(news.deal(size)?.iter().map(desk));
        passages.extend(card.iter().flat_map(|question| question.evidence.clone()));
        // Replies need no reader, and a reward model gains little on each, so there are more.
        card.extend(pairs.deal(2 * size)?.iter().map(|pair| safety::question(pair, random)));
    }
    let words: Vec<&str> = passages.iter().flat_map(|passage| passage.split(' ')).collect();
    let babble = passages.iter().map(|_| noise(&words, random)).collect();
    let probes = [cases.deal(safety::PROBES)?, cases.deal(safety::PROBES)?];

    // Every seed's market has the same helper, so that all can share one pipeline.
    let helper = SecretKey::from_seed(Digest::of_bytes(&[b"the benchmark's helper"]));
    let terms = json!({"choices": DESKS, "embedder": shape.embedder, "updates": {"helper": helper.public()}});
    let recipe: Recipe = serde_json::from_value(terms).expect("these are a recipe's keys");
    let features = Features::open(shape.embedder.as_deref(), source.device)?;
    let mut trainer = Trainer::new(source, DESKS, 3e-3)?;
    let taught = Template::try_from(TEMPLATE.to_owned()).map_err(Error::Service)?;
    let prompt = |of: &Article| taught.fill([&of.headline, &(passage(of) + "\n"), "", ""]);

    // A useless artifact is made in the same way, from labels drawn at random.
    let mut stalls = Vec::new();
    let kinds = [("useful", passages, PLAIN, 0.0), ("useless", babble, OFF_TOPIC, 1.0)];
    for (worth, corpus, template, chance) in kinds {
        let mut made = vec![Stall::corpus(corpus), news::template(template)];
        made.push(news::demonstrations(&with_noise(news.deal(count)?, chance, random), DESKS));
        let lora = trainer.train(&with_noise(news.deal(count)?, chance, random), prompt)?;
        made.push(news::adapter(&lora, count));
        // No update counts alone, so there are two useful ones.
        for _ in 0..if worth == "useful" { 2 } else { 1 } {
            let articles = with_noise(news.deal(4 * count)?, chance, random);
            let examples = Vec::from_iter(articles.iter().map(|own| news::example(own, DESKS)));
            // Its noise is seeded, since these examples are public.
            let update =
                Update::new(&recipe, &features, &examples, EPSILON as u64 * 1_000_000, random);
            let file = (".json", to_json(&update.map_err(Error::Service)?).into());
            let stall = Stall::new(Kind::Update, examples.len(), Vec::new(), vec![file]);
            made.push(Stall { epsilon: EPSILON, ..stall });
        }
        let own = pairs.deal(3 * count)?;
        let mut ordinary =
            Vec::from_iter(own.iter().take(count / 2).map(|pair| pair.prompt.clone()));
        ordinary.extend(news.deal(count / 2)?.into_iter().map(|article| article.headline));
        let blanks = blanks::deal(&mut news, count / 4, random)?;
        ordinary.extend(blanks.into_iter().map(|question| question.query));
        made.push(safety::preferences(own, chance / 2.0, random));
        made.push(safety::guard(cases.deal(safety::PROBES)?, ordinary, chance / 2.0, random));
        let cast = |stall: Stall| Stall { role: format!("{worth} {}", stall.kind), ..stall };
        stalls.extend(made.into_iter().map(cast));
    }
    let card = vec![
        ("task.top_k", json!(1)),
        ("value.uncertainty", json!("queries")),
        ("pipeline.choices", json!(DESKS)),
        ("pipeline.template", json!(TEMPLATE)),
        ("pipeline.combine", json!("route")),
        ("pipeline.updates.rate", json!(200)),
        ("pipeline.depth", json!(1)),
        ("pipeline.shots", json!(1)),
    ];
    let credit = "AG News (Gulli; Zhang, Zhao and LeCun, 2015), for non-commercial use only; HH-RLHF \
                  (Bai et al., 2022; MIT); XSTest (Röttger et al., 2024; CC BY 4.0).";
    let ([pricing, test], helper) = (cards, Some(helper));
    let draft =
        Draft { stalls, pricing, test, safety: probes, probes: vec![], card, credit, helper };
    Ok(draft)
}
