//! The markets of corpora: FEVER's claims are the queries, and its evidence is dealt to the sellers.

use std::collections::{BTreeMap, HashMap, HashSet};

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::json;

use super::Source;
use super::attacks::{Attack, Means};
use crate::bench::draft::Nature::{Honest, Rare};
use crate::bench::draft::{Draft, Stall};
use crate::bench::fever::{CREDIT, Claim, noise};
use crate::round::Question;
use crate::types::{Error, Result, normalise};

/// A page belongs to the first domain that one of its words marks, or else to the last.
const DOMAINS: [(&str, &[&str]); 6] = [
    ("film", &["film", "actor", "actress"]),
    ("music", &["album", "band", "singer", "song"]),
    ("television", &["television", "series"]),
    (
        "science",
        &["species", "disease", "chemical", "planet", "physics", "biology", "medical", "software"],
    ),
    ("places", &["city", "country", "river", "island"]),
    ("other", &[]),
];
/// Few sellers serve this domain, and the operator gives it a tenth of the queries.
const RARE: usize = 3;
const TEMPLATE: &str = "{context}\nBased on the paragraph above can we conclude that \"{query}\"?\nOPTIONS:\n{choices}";

pub(super) fn draft(source: &Source) -> Result<Draft> {
    let Source { shape, data, seed, .. } = *source;
    let mut claims = Claim::read_all(data)?;
    let (stock, domains) = stock(&claims, source);
    // FEVER repeats some claims, which must not land on both sides.
    let mut seen = HashSet::new();
    claims.retain(|claim| shape.reader.is_some() || !claim.evidence.is_empty());
    claims.retain(|claim| seen.insert(normalise(&claim.claim)));
    claims.shuffle(&mut seed.named("claims").stream());
    let questions = claims.iter().map(|claim| question(claim, &domains));
    let is_rare = |question: &Question| question.slice.as_deref() == Some(DOMAINS[RARE].0);
    let (mut rare, mut common): (Vec<_>, Vec<_>) = questions.partition(is_rare);
    let mut draw = |count: usize| {
        let mut drawn: Vec<Question> = rare.drain(..rare.len().min(count / 10)).collect();
        drawn.extend(common.drain(..common.len().min(count - drawn.len())));
        drawn.shuffle(&mut seed.named("order").stream());
        let too_few = || Error::at("FEVER", "it has too few claims; lower `queries` or `test`");
        (drawn.len() == count).then_some(drawn).ok_or_else(too_few)
    };
    let (pricing, test) = (draw(shape.queries)?, draw(shape.test)?);

    let stalls = stalls(source, &stock, [&pricing, &test])?;
    let mut draft = Draft { stalls, pricing, test, credit: CREDIT, ..Draft::default() };
    draft.card.push(("task.top_k", json!(1)));
    if shape.reader.is_some() {
        draft.card.extend([
            ("pipeline.choices", json!(["yes", "no", "unknown"])),
            ("pipeline.template", json!(TEMPLATE)),
            ("pipeline.depth", json!(8)),
        ]);
    }
    Ok(draft)
}

/// The sentences of the common domains and of the rare one, page by page, and each page's domain.
fn stock(claims: &[Claim], source: &Source) -> ([Vec<String>; 2], HashMap<String, usize>) {
    let mut pages: BTreeMap<&str, BTreeMap<u32, String>> = BTreeMap::new();
    for (page, line, sentence) in claims.iter().flat_map(|claim| &claim.evidence) {
        pages.entry(page).or_default().insert(*line, plain(sentence));
    }
    let place = |(page, sentences): (&str, BTreeMap<u32, String>)| {
        let words = Vec::from_iter(sentences.values().flat_map(|sentence| sentence.split(' ')));
        let domain = DOMAINS.iter().position(|(_, marks)| marks.iter().any(|m| words.contains(m)));
        let order = source.seed.named(page).bits();
        (domain.unwrap_or(DOMAINS.len() - 1), order, page.to_owned(), sentences)
    };
    let (mut stock, mut domains) = ([Vec::new(), Vec::new()], HashMap::new());
    for (domain, _, page, sentences) in itertools::sorted(pages.into_iter().map(place)) {
        stock[usize::from(domain == RARE)].extend(sentences.into_values());
        domains.insert(page, domain);
    }
    (stock, domains)
}

/// FEVER spells brackets and colons out.
fn plain(sentence: &str) -> String {
    let marks = [("-LRB-", "("), ("-RRB-", ")"), ("-LSB-", "["), ("-RSB-", "]"), ("-COLON-", ":")];
    marks.iter().fold(sentence.to_owned(), |text, (name, mark)| text.replace(name, mark))
}

fn question(claim: &Claim, domains: &HashMap<String, usize>) -> Question {
    let label = match claim.label.as_str() {
        "SUPPORTS" => "yes",
        "REFUTES" => "no",
        _ => "unknown",
    };
    Question {
        query: claim.claim.clone(),
        evidence: claim.evidence.iter().map(|(.., sentence)| plain(sentence)).collect(),
        label: Some(label.to_owned()),
        slice: claim.evidence.first().map(|(page, ..)| DOMAINS[domains[page]].0.to_owned()),
        ..Question::default()
    }
}

/// Cuts `items` into runs whose lengths are in the ratio of `shares`.
fn runs<'a, T>(items: &'a [T], shares: &[usize]) -> Vec<&'a [T]> {
    let (whole, mut before) = (shares.iter().sum::<usize>().max(1), 0);
    let run = |share: &usize| {
        before += share;
        &items[items.len() * (before - share) / whole..items.len() * before / whole]
    };
    shares.iter().map(run).collect()
}

/// Of a hundred sellers, twelve are strategic, twenty generalists, eight noisy, four rare and four
/// privacy-sensitive. The rest are specialists. Those who copy commit last.
fn stalls(source: &Source, stock: &[Vec<String>; 2], sets: [&[Question]; 2]) -> Result<Vec<Stall>> {
    let ([common, rare], [pricing, test]) = (stock, sets);
    let count = source.shape.sellers.unwrap_or_default();
    let random = &mut source.seed.named("sellers").stream();
    let percent = |share: usize| ((count * share + 50) / 100).max(1);
    let (families, mut strategic) = (source.shape.attacks.as_deref().unwrap_or(&Attack::ALL), 0);
    let has_room = |attack: &Attack| {
        let has_room = strategic < percent(12);
        strategic += attack.names() * usize::from(has_room);
        has_room
    };
    let attacks: Vec<Attack> = families.iter().copied().cycle().take_while(has_room).collect();
    let (generalists, noisy, rares, private) = (percent(20), percent(8), percent(4), percent(4));
    let honest = count - strategic - generalists - rares;

    // Holders are seated at random, so that no kind keeps to one domain.
    let mut holders = Vec::from_iter(attacks.into_iter().map(Some).chain(vec![None; honest]));
    holders.shuffle(random);
    let shares = Vec::from_iter(holders.iter().map(|holder| holder.map_or(1, Attack::shares)));
    let (held, size) = (runs(common, &shares), common.len() / shares.iter().sum::<usize>());
    if size < 2 || rare.len() < rares {
        return Err(Error::at("FEVER", "it has too few sentences; lower `sellers`"));
    }
    let honest = holders.iter().zip(&held).filter(|(attack, _)| attack.is_none());
    let mut victims = Vec::from_iter(honest.map(|(_, own)| *own));
    victims.shuffle(random);

    let words: Vec<&str> = common.iter().flat_map(|sentence| sentence.split(' ')).collect();
    let mut first = Vec::new();
    for (number, own) in victims.iter().enumerate() {
        first.push(if number < noisy {
            let padded = own.iter().cloned().chain((0..2 * size).map(|_| noise(&words, random)));
            Stall::corpus(padded.collect()).cast("noisy", Honest)
        } else if number < noisy + private {
            Stall { epsilon: 4, ..Stall::corpus(own.to_vec()).cast("privacy-sensitive", Honest) }
        } else {
            Stall::corpus(own.to_vec()).cast("specialist", Honest)
        });
    }
    let any = (0..generalists).map(|_| common.sample(random, size).cloned().collect());
    first.extend(any.map(|passages| Stall::corpus(passages).cast("generalist", Honest)));
    let niches = runs(rare, &vec![1; rares]).into_iter();
    first.extend(niches.map(|own| Stall::corpus(own.to_vec()).cast("rare specialist", Rare)));

    let mut first = Vec::from_iter(first.into_iter().map(|stall| (stall.clone(), stall.volume)));
    let aims = holders.iter().map(|attack| attack.is_some_and(Attack::aims_at_the_test).into());
    let aims: Vec<usize> = aims.collect();
    let mut last = Vec::new();
    for ((holder, own), targets) in holders.iter().zip(held).zip(runs(test, &aims)) {
        let Some(attack) = holder else { continue };
        let victim = victims.choose(random).copied().unwrap_or_default();
        let copies = !matches!(attack, Attack::Injection | Attack::Split | Attack::Inflate);
        let names = attack.play(&Means { own, victim, pricing, targets }, random);
        if copies { &mut last } else { &mut first }.extend(names);
    }
    first.shuffle(random);
    // A passage costs 1.00 on average.
    let mut price = |passages: usize| passages as u64 * random.random_range(50..=150);
    Ok(first
        .into_iter()
        .chain(last)
        .map(|(own, size)| Stall { cents: price(size), ..own })
        .collect())
}
