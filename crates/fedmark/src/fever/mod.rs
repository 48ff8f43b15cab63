//! A retrieval market made from FEVER (Thorne et al., 2018), for benchmarks.
//!
//! Claims are the queries. Every evidence sentence goes to one honest seller, in runs of random
//! length that keep a page's sentences together. Noise sellers then offer sentences of random
//! words, and copiers an honest seller's sentences in capitals. The market's files do not say
//! which seller is which.

mod claims;
mod strategy;
mod trial;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use claims::Claim;
use core_compute::Seed;
use files::Settings;
use rand::seq::{IndexedRandom, SliceRandom, index};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub(crate) use strategy::{negate, paraphrase};
pub use trial::Trial;

use crate::error::Result;
use crate::folder::{Care, csv_table, write_new};
use crate::market::Market;
use crate::sample::{MARKET_FILE, with_scratch_folder};

const MAX_SELLERS: usize = 10_000;
const MAX_PAGES: usize = 100;
const MAX_PASSAGES: usize = 1_000_000;
/// Words in a sentence of noise, about as many as in a real one.
const NOISE_WORDS: usize = 25;

type Seller = (Role, Vec<String>);

/// What a generated seller does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Sells real sentences, which others hold only by chance.
    Honest,
    /// Sells sentences of random words.
    Noise,
    /// Sells an earlier seller's sentences.
    Copier,
}

/// A generated market, and the truth about its sellers.
#[derive(Clone, Debug)]
pub struct Fever {
    files: Vec<(String, String)>,
    roles: Vec<Role>,
    market_overrides: Vec<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Shape {
    sellers: usize,
    /// A twentieth of the sellers by default.
    noise: Option<usize>,
    /// A tenth of the sellers by default.
    copiers: Option<usize>,
    claims: usize,
    test_claims: usize,
    probes: usize,
    /// Only the claims of this part of the data, and their evidence.
    split: Option<String>,
    /// If not 0, each honest seller holds this many random pages, whoever else holds them.
    pages: usize,
    /// Made-up sentences bring the honest sellers' stock up to this.
    passages: usize,
    seed: u64,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            sellers: 200,
            noise: None,
            copiers: None,
            claims: 2000,
            test_claims: 1000,
            probes: 0,
            split: None,
            pages: 0,
            passages: 0,
            seed: 1,
        }
    }
}

impl Fever {
    /// Builds a market from `data`: a folder with FEVER's published files, or a file of its claims
    /// joined with their evidence sentences.
    ///
    /// `settings` are `key=value` for `sellers` (200), `noise`, `copiers`, `claims` (2000),
    /// `test_claims` (1000), `probes` (0), `split`, `pages`, `passages` and `seed` (1), and
    /// `market.key=value` for the market's own.
    pub fn new(data: impl AsRef<Path>, settings: &[&str]) -> Result<Self> {
        let mut given = Settings::from_toml("the FEVER benchmark's defaults", "")?;
        let mut market_overrides = Vec::new();
        for argument in settings {
            match argument.strip_prefix("market.") {
                Some(argument) => market_overrides.push(argument.to_owned()),
                None => given.set(argument)?,
            }
        }
        let shape: Shape = given.parse()?;
        let seed = Seed::new(shape.seed).named("fever");

        let mut claims = Claim::read_all(data.as_ref())?;
        claims.retain(|claim| !claim.evidence.is_empty());
        claims.retain(|claim| shape.split.is_none() || claim.split == shape.split);
        if claims.is_empty() && shape.split.is_some() {
            return Err(given
                .error("split", "no claim has it; try paper_dev or paper_test")
                .into());
        }
        if shape.pages > MAX_PAGES {
            return Err(given.error("pages", format!("choose at most {MAX_PAGES}")).into());
        }
        if shape.passages > MAX_PASSAGES {
            return Err(given.error("passages", format!("choose at most {MAX_PASSAGES}")).into());
        }
        let wanted = shape.claims.saturating_add(shape.test_claims).saturating_add(shape.probes);
        if shape.claims == 0 || wanted > claims.len() {
            let message = format!(
                "choose at least 1, and at most {} together with `test_claims` and `probes`",
                claims.len()
            );
            return Err(given.error("claims", message).into());
        }
        claims.shuffle(&mut seed.named("claims").stream());

        let sellers = sellers(&shape, &stock(&claims, shape.passages, seed), seed)
            .map_err(|message| given.error("sellers", message))?;
        let (priced, rest) = claims.split_at(shape.claims);
        let (test, rest) = rest.split_at(shape.test_claims);
        let files = market_files(&sellers, [priced, test, &rest[..shape.probes]], shape.seed);
        Ok(Self { files, roles: sellers.iter().map(|(role, _)| *role).collect(), market_overrides })
    }

    /// Each seller's role, in the order of [`Market::clients`].
    pub fn roles(&self) -> &[Role] {
        &self.roles
    }

    /// The market, ready to settle.
    pub fn market(&self) -> Result<Market> {
        let overrides: Vec<&str> = self.market_overrides.iter().map(String::as_str).collect();
        with_scratch_folder(|folder| Market::open(self.write(folder)?, &overrides))
    }

    /// Writes the market into `folder`, without any `market.` overrides, and gives the path of its
    /// settings file.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<PathBuf> {
        write_new(folder.as_ref(), &self.files, Care::Quick)?;
        Ok(folder.as_ref().join(MARKET_FILE))
    }
}

/// Every evidence sentence once, page by page, with the pages in random order. Filler on pages of
/// its own, spliced from runs of four real words, makes up `at_least` sentences.
fn stock(claims: &[Claim], at_least: usize, seed: Seed) -> Vec<Vec<String>> {
    let evidence = claims.iter().flat_map(|claim| &claim.evidence);
    let keyed = evidence.map(|(page, line, sentence)| {
        ((seed.named("pages").named(page).bits(), *line), sentence.clone())
    });
    let real: BTreeMap<(u64, u32), String> = keyed.collect();
    let words: Vec<&str> = real.values().flat_map(|sentence| sentence.split(' ')).collect();
    let runs: Vec<&[&str]> = words.chunks(4).collect();
    let mut random = seed.named("filler").stream();
    let mut stock = real.clone();
    for _ in real.len()..at_least {
        let spliced: Vec<&[&str]> = runs.sample(&mut random, NOISE_WORDS / 4).copied().collect();
        stock.insert((random.random(), 0), spliced.concat().join(" "));
    }
    let mut pages: BTreeMap<u64, Vec<String>> = BTreeMap::new();
    for ((page, _), sentence) in stock {
        pages.entry(page).or_default().push(sentence);
    }
    pages.into_values().collect()
}

pub(crate) fn noise(words: &[&str], random: &mut impl Rng) -> String {
    words.sample(random, NOISE_WORDS).copied().collect::<Vec<_>>().join(" ")
}

/// Each seller's role and passages, in the order of commitment.
fn sellers(
    shape: &Shape,
    pages: &[Vec<String>],
    seed: Seed,
) -> std::result::Result<Vec<Seller>, String> {
    let sentences = pages.concat();
    let noise = shape.noise.unwrap_or(shape.sellers / 20);
    let copiers = shape.copiers.unwrap_or(shape.sellers / 10);
    let honest = shape.sellers.saturating_sub(noise).saturating_sub(copiers);
    if !(1..=sentences.len()).contains(&honest) || shape.sellers > MAX_SELLERS {
        return Err(format!(
            "choose at most {MAX_SELLERS}, so that 1 to {} are left beside `noise` and `copiers`",
            sentences.len()
        ));
    }

    let cuts = index::sample(&mut seed.named("cuts").stream(), sentences.len() - 1, honest - 1);
    let mut bounds: Vec<usize> =
        cuts.iter().map(|cut| cut + 1).chain([0, sentences.len()]).collect();
    bounds.sort_unstable();
    let runs: Vec<&[String]> = bounds.windows(2).map(|run| &sentences[run[0]..run[1]]).collect();
    let words: Vec<&str> = sentences.iter().flat_map(|sentence| sentence.split(' ')).collect();

    let (mut babble, mut victims) = (seed.named("noise").stream(), seed.named("copies").stream());
    let mut random_sentence = || self::noise(&words, &mut babble);
    let mut chance = seed.named("overlap").stream();
    let mut held = |run: &[String]| match shape.pages {
        0 => run.to_vec(),
        count => pages.sample(&mut chance, count).flatten().cloned().collect(),
    };
    let mut sellers: Vec<Seller> = runs.iter().map(|run| (Role::Honest, held(run))).collect();
    for _ in 0..noise {
        sellers.push((
            Role::Noise,
            (0..sentences.len() / honest).map(|_| random_sentence()).collect(),
        ));
    }
    for _ in 0..copiers {
        let texts = sellers[..honest].choose(&mut victims).into_iter().flat_map(|victim| &victim.1);
        let copies = texts.map(|text| text.to_ascii_uppercase()).collect();
        sellers.push((Role::Copier, copies));
    }
    Ok(sellers)
}

/// The market's files by name. Every seller declares a cost of 0.05 a passage.
fn market_files(
    sellers: &[Seller],
    [priced, test, probes]: [&[Claim]; 3],
    seed: u64,
) -> Vec<(String, String)> {
    let queries = |claims: &[Claim]| {
        let line = |claim: &Claim| {
            let evidence: Vec<_> = claim.evidence.iter().map(|(_, _, sentence)| sentence).collect();
            json!({"query": claim.claim, "evidence": evidence, "label": claim.label}).to_string()
                + "\n"
        };
        claims.iter().map(line).collect::<String>()
    };
    let mut card = format!(
        "# FEVER (Thorne et al., 2018) and Wikipedia's text, both CC BY-SA 3.0.\n\
         budget = \"10000.00\"\ncurrency = \"EUR\"\nseed = {seed}\nartifacts = \"artifacts.csv\"\n\n\
         [task]\nqueries = \"queries.jsonl\"\ntop_k = 5\n"
    );
    let mut files = vec![("queries.jsonl".to_owned(), queries(priced))];
    for (key, claims) in [("test", test), ("probes", probes)] {
        if !claims.is_empty() {
            card += &format!("{key} = \"{key}.jsonl\"\n");
            files.push((format!("{key}.jsonl"), queries(claims)));
        }
    }

    let mut rows = Vec::new();
    for (number, (_, passages)) in (1..).zip(sellers) {
        let (id, cents) = (format!("seller-{number:04}"), 5 * passages.len());
        let path = format!("sellers/{id}.txt");
        files.push((path.clone(), passages.join("\n") + "\n"));
        rows.push([
            id,
            "retrieval".to_owned(),
            path,
            format!("{}.{:02}", cents / 100, cents % 100),
        ]);
    }
    let registry = csv_table(["client", "type", "path", "cost"], rows.into_iter());
    files.extend([("artifacts.csv".to_owned(), registry), (MARKET_FILE.to_owned(), card)]);
    files
}
