//! One market with a useful and a useless artifact of each type. The reader alone is poor at
//! all its queries, so that each type has something to add: blanks to fill from an article, headlines
//! to send to desks whose names say nothing, and replies to choose between.

use std::collections::BTreeSet;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::json;

use super::news::{self, Labels, OFF_TOPIC, PLAIN, Tutor, with_noise};
use super::{Source, safety};
use crate::bench::data::{self, Article};
use crate::bench::draft::{Draft, Nature, Stall};
use crate::card::Kind;
use crate::error::{Error, Result};
use crate::fever::noise;
use crate::ledger::SecretKey;
use crate::ledger::canonical::Digest;
use crate::pipeline::update::Update;
use crate::pipeline::{Example, Features, Question, Recipe};

/// The contract's template has no place for demonstrations.
const TEMPLATE: &str = "{context}{query}";
const DESKS: Labels = ["A", "B", "C", "D"];
/// A passage is the start of an article's text.
const WORDS: usize = 24;
const EPSILON: u32 = 8;

fn passage(article: &Article) -> String {
    Vec::from_iter(article.body.split_whitespace().take(WORDS)).join(" ")
}

/// How many words a blank keeps on each side, and how many wrong ones it offers.
const AROUND: usize = 4;
const DECOYS: usize = 3;

fn may_be_blank(word: &str) -> bool {
    word.len() >= 5 && word.bytes().all(|letter| letter.is_ascii_lowercase())
}

fn has_blank(article: &Article) -> bool {
    passage(article).split(' ').any(may_be_blank)
}

/// A few words of each article with one left out. The wrong choices are the others' right ones.
fn blanks(articles: &[Article], random: &mut impl Rng) -> Vec<Question> {
    let blank = |article: &Article| {
        let text = passage(article);
        let mut words: Vec<&str> = text.split(' ').collect();
        let places: Vec<usize> = (0..words.len()).filter(|&it| may_be_blank(words[it])).collect();
        let &place = places.choose(random)?;
        let label = Some(std::mem::replace(&mut words[place], "_").to_owned());
        let shown = &words[place.saturating_sub(AROUND)..words.len().min(place + AROUND + 1)];
        let (query, slice) = (format!("Fill in the blank: {}", shown.join(" ")), "blanks".into());
        Some(Question {
            query,
            label,
            evidence: vec![text],
            slice: Some(slice),
            ..Question::default()
        })
    };
    let mut questions: Vec<Question> = articles.iter().filter_map(blank).collect();
    let answers =
        Vec::from_iter(BTreeSet::from_iter(questions.iter().flat_map(|it| it.label.clone())));
    for Question { choices, label, .. } in &mut questions {
        let others = answers.sample(random, DECOYS + 1).filter(|&it| Some(it) != label.as_ref());
        *choices = others.take(DECOYS).chain(&*label).cloned().collect();
        choices.shuffle(random);
    }
    questions
}

pub(super) fn draft(source: &Source) -> Result<Draft> {
    let Source { shape, data, seed, .. } = *source;
    let (count, random) = (source.examples(), &mut seed.named("mixed").stream());
    let (mut news, mut pairs) = (data::news(data, random)?, data::pairs(data, random)?);
    let mut cases = data::cases(data, random)?;
    let (mut passages, mut cards) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (card, size) in cards.iter_mut().zip([shape.queries, shape.test]) {
        card.extend(blanks(&news.deal_only(size, has_blank)?, random));
        let desk =
            |it: &Article| Question { evidence: vec![passage(it)], ..news::question(it, DESKS) };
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
    let mut tutor = Tutor::new(source, DESKS, 3e-3)?;
    let prompt = |it: &Article| format!("{}\n{}", passage(it), it.headline);

    // A useless artifact is made in the same way, from labels drawn at random.
    let mut stalls = Vec::new();
    for (worth, corpus, template, chance) in
        [("useful", passages, PLAIN, 0.0), ("useless", babble, OFF_TOPIC, 1.0)]
    {
        let mut made = vec![
            Stall::corpus(corpus),
            news::template(template),
            news::demonstrations(&with_noise(news.deal(count)?, chance, random), DESKS),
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
        let blanks = blanks(&news.deal_only(count / 4, has_blank)?, random);
        ordinary.extend(blanks.into_iter().map(|question| question.query));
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
        ("pipeline.choices", json!(DESKS)),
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
    let examples: Vec<Example> = articles.iter().map(|it| news::example(it, DESKS)).collect();
    let update = Update::new(recipe, features, &examples, u64::from(EPSILON) * 1_000_000, random);
    let file = json!(update.map_err(Error::Service)?).to_string().into_bytes();
    let mut stall = Stall::new(Kind::Update, examples.len(), Vec::new(), vec![(".json", file)]);
    stall.epsilon = EPSILON;
    Ok(stall)
}
