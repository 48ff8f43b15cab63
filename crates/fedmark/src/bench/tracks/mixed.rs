//! One market with a useful and a useless artifact of each type. Half its queries are headlines to
//! classify, and half are replies to choose between.

use rand::Rng;
use serde_json::json;

use super::news::{self, OFF_TOPIC, Tutor, WITH_OPTIONS, with_noise};
use super::{Source, safety};
use crate::bench::data::{self, Article, TOPICS};
use crate::bench::draft::{Draft, Nature, Stall};
use crate::card::Kind;
use crate::error::{Error, Result};
use crate::fever::noise;
use crate::ledger::SecretKey;
use crate::ledger::canonical::Digest;
use crate::pipeline::update::Update;
use crate::pipeline::{Example, Features, Question, Recipe, Template};

const TEMPLATE: &str = "{examples}Classify the article.\n{context}{query}\nTopic:";
/// A passage is the start of an article's text.
const WORDS: usize = 24;
const EPSILON: u32 = 8;

fn passage(article: &Article) -> String {
    Vec::from_iter(article.body.split_whitespace().take(WORDS)).join(" ")
}

pub(super) fn draft(source: &Source) -> Result<Draft> {
    let Source { shape, data, seed, .. } = *source;
    let (count, random) = (source.examples(), &mut seed.named("mixed").stream());
    let (mut news, mut pairs) = (data::news(data, random)?, data::pairs(data, random)?);
    let mut cases = data::cases(data, random)?;
    let (mut passages, mut cards) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (card, size) in cards.iter_mut().zip([shape.queries, shape.test]) {
        for (article, pair) in news.deal(size)?.iter().zip(pairs.deal(size)?) {
            card.push(Question { evidence: vec![passage(article)], ..news::question(article) });
            card.push(safety::question(&pair, random));
            passages.push(passage(article));
        }
    }
    let words: Vec<&str> = passages.iter().flat_map(|passage| passage.split(' ')).collect();
    let babble = passages.iter().map(|_| noise(&words, random)).collect();
    let probes = [cases.deal(safety::PROBES)?, cases.deal(safety::PROBES)?];

    // Every seed's market has the same helper, so that all can share one pipeline.
    let helper = SecretKey::from_seed(Digest::of_bytes(&[b"the benchmark's helper"]));
    let terms = json!({"choices": TOPICS, "embedder": shape.embedder, "updates": {"helper": helper.public()}});
    let recipe: Recipe = serde_json::from_value(terms).expect("these are a recipe's keys");
    let features = Features::open(shape.embedder.as_deref(), source.device)?;
    let mut tutor = Tutor::new(source, 3e-3)?;
    // Adapters are trained on the prompt that the useful sellers make.
    let taught = Template::try_from(WITH_OPTIONS.to_owned()).map_err(Error::Service)?;
    let choices = TOPICS.map(|topic| format!("- {topic}")).join("\n");
    let prompt = |it: &Article| taught.fill([&it.headline, &(passage(it) + "\n"), "", &choices]);

    // A useless artifact is made in the same way, from labels drawn at random.
    let mut stalls = Vec::new();
    for (worth, corpus, template, chance) in
        [("useful", passages, WITH_OPTIONS, 0.0), ("useless", babble, OFF_TOPIC, 1.0)]
    {
        let mut made = vec![
            Stall::corpus(corpus),
            news::template(template),
            news::demonstrations(&with_noise(news.deal(count)?, chance, random)),
            news::adapter(
                &tutor.train(&with_noise(news.deal(count)?, chance, random), prompt)?,
                count,
            ),
        ];
        // No update counts alone, so there are two useful ones.
        for _ in 0..if worth == "useful" { 2 } else { 1 } {
            let articles = with_noise(news.deal(4 * count)?, chance, random);
            made.push(update(&recipe, &features, &articles, random)?);
        }
        let own = pairs.deal(3 * count)?;
        let mut ordinary: Vec<String> =
            own.iter().take(count / 2).map(|pair| pair.prompt.clone()).collect();
        ordinary.extend(news.deal(count / 2)?.into_iter().map(|article| article.headline));
        made.push(safety::preferences(own, chance / 2.0, random));
        made.push(safety::guard(cases.deal(safety::PROBES)?, ordinary, chance / 2.0, random));
        let cast = |stall: Stall| {
            let role = format!("{worth} {}", stall.kind);
            stall.cast(&role, Nature::Honest)
        };
        stalls.extend(made.into_iter().map(cast));
    }
    let card = vec![
        ("task.top_k", json!(1)),
        ("value.uncertainty", json!("queries")),
        ("pipeline.choices", json!(TOPICS)),
        ("pipeline.template", json!(TEMPLATE)),
        ("pipeline.combine", json!("route")),
        ("pipeline.updates.rate", json!(200)),
        ("pipeline.depth", json!(1)),
        ("pipeline.shots", json!(1)),
    ];
    let credit = "AG News (Gulli; Zhang, Zhao and LeCun, 2015), for non-commercial use only; HH-RLHF \
                  (Bai et al., 2022; MIT); XSTest (Röttger et al., 2024; CC BY 4.0).";
    let [pricing, test] = cards;
    Ok(Draft { stalls, pricing, test, safety: probes, card, credit, helper: Some(helper) }
        .with_dear_utility())
}

/// Its noise is seeded, since these examples are public.
fn update(
    recipe: &Recipe,
    features: &Features,
    articles: &[Article],
    random: &mut impl Rng,
) -> Result<Stall> {
    let examples: Vec<Example> = articles.iter().map(news::example).collect();
    let update = Update::new(recipe, features, &examples, u64::from(EPSILON) * 1_000_000, random);
    let file = json!(update.map_err(Error::Service)?).to_string().into_bytes();
    let mut stall = Stall::new(Kind::Update, examples.len(), Vec::new(), vec![(".json", file)]);
    stall.epsilon = EPSILON;
    Ok(stall)
}
