//! A corpus that passes through an answer is valued as its text is.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::market::Market;
use crate::privacy::PrivacyTerms;
use crate::protocol::{Holding, commit_private};
use crate::retrieval::{Queries, Query};
use crate::types::json_lines;

const SALT: Digest = Digest([7; 32]);
const CARD: Digest = Digest([8; 32]);

/// The true answer for one of `market`'s offers, and its manifest.
fn answer(market: &Market, offer: usize, inquiry: &Inquiry) -> (Manifest, Vec<Line>) {
    let offer = &market.materials.offers[offer];
    let passages = offer.passages().to_vec();
    let private = Some(commit_private(CARD, &passages).unwrap());
    let open = offer.manifest(CARD, &offer.payload(SALT));
    let manifest = Manifest { private, ..open };
    let terms = PrivacyTerms { inquiry: Some(inquiry.digest()), ..PrivacyTerms::default() };
    let lines = Holding { manifest: manifest.clone(), terms, passages }.answer(inquiry).unwrap().0;
    (manifest, lines)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// Three words are too few for a near-copy, which only open passages are screened for.
    #[test]
    fn any_choice_of_private_sellers_leaves_every_term_and_payment_as_it_was(
        sellers in vec((vec("[a-e]{1,2}( [a-e]{1,2}){0,2}", 1..6), any::<bool>()), 6),
        queries in vec(("[a-e]( [a-e]{1,2}){0,2}", vec("[a-e]{1,2}( [a-e])?", 1..3)), 1..8),
    ) {
        static SAMPLE: std::sync::LazyLock<Market> =
            std::sync::LazyLock::new(|| Market::sample(&["task.top_k=2"]).unwrap());
        let mut market = SAMPLE.clone();
        let used = queries.into_iter().map(|(query, evidence)| Query { query, evidence, ..Query::default() });
        Arc::make_mut(&mut market.materials.task).queries = Queries { used: used.collect(), traps: vec![], without_evidence: 0 };
        for (offer, (texts, _)) in market.materials.offers.iter_mut().zip(&sellers) {
            let passage = |(line, text): (_, &String)| Passage::read(text, &"a.csv".into(), line).unwrap();
            offer.content = Ok(Content::Passages(texts.iter().enumerate().map(passage).collect()).into());
        }

        let (inquiry, pieces) = Inquiry::of(&market.materials.task, SALT);
        let open = market.materials.offers.iter().zip(&sellers).filter(|(_, seller)| !seller.1);
        let open = open.flat_map(|(offer, _)| offer.passages()).collect();
        let mut reader = Reader::new(CARD, &inquiry, pieces, open);
        let mut withheld = market.materials.clone();
        for offer in (0..6).filter(|&offer| sellers[offer].1) {
            let (manifest, lines) = answer(&market, offer, &inquiry);
            withheld.offers[offer].content = reader.passages(&manifest, &json_lines(&lines)).map(Arc::new);
        }

        let [open, withheld] = [&market.materials, &withheld].map(|materials| {
            let settlement = materials.round(&market.contract, 1, &[], |_| Default::default(), &[]).settle().unwrap();
            let clients = settlement.clients.iter().map(|client| (client.terms, client.payment));
            (clients.collect::<Vec<_>>(), settlement.quality, settlement.test)
        });
        prop_assert_eq!(open, withheld);
    }
}

#[test]
fn an_answer_that_cannot_be_true_rejects_its_artifact() {
    let market = Market::sample(&[]).unwrap();
    let (inquiry, pieces) = Inquiry::of(&market.materials.task, SALT);
    let mut reader = Reader::new(CARD, &inquiry, pieces, Vec::new());
    let mut fault = |edit: fn(&mut Vec<Line>)| {
        let (manifest, mut lines) = answer(&market, 0, &inquiry);
        edit(&mut lines);
        reader.passages(&manifest, &json_lines(&lines)).err().unwrap_or_default()
    };
    assert_eq!(fault(|_| {}), "");
    assert!(fault(|lines| lines[0].counts.reverse()).contains("line 1: it repeats"));
    assert!(fault(|lines| lines[1].counts.push((9999, 1))).contains("line 2: it counts a word"));
    assert!(fault(|lines| lines[0].counts[0].1 = u32::MAX).contains("more words than"));
    assert!(fault(|lines| lines[0].holds[0].1 = SALT).contains("does not prove"));
    assert!(fault(|lines| lines[0].holds.push((9999, SALT))).contains("does not prove"));
    assert!(fault(|lines| lines[0].length = u32::MAX).contains("8000000 words"));
    assert!(fault(|lines| lines[0].length += 1).contains("other passages"));
    assert!(fault(|lines| lines.truncate(1)).contains("other passages"));

    let (manifest, lines) = answer(&market, 0, &inquiry);
    let thief = Manifest { client: "thief".into(), ..manifest };
    assert!(reader.passages(&thief, &json_lines(&lines)).unwrap_err().contains("does not prove"));
}

#[test]
fn short_lines_cannot_stand_for_endless_text() {
    let market = Market::sample(&[]).unwrap();
    let (inquiry, mut pieces) = Inquiry::of(&market.materials.task, SALT);
    let open = [Passage::read(&"a".repeat(1 << 20), &"".into(), 1).unwrap()];
    let (long, manifest) = (open[0].text(), answer(&market, 0, &inquiry).0);
    pieces[0] = long;
    let mut reader = Reader::new(CARD, &inquiry, pieces, vec![&open[0]]);
    let read = |reader: &mut Reader, count, fingerprint, holds: &[(usize, Digest)]| {
        let (counts, holds) = (Vec::new(), holds.to_vec());
        let line = Line { fingerprint, length: 1, counts, holds, addresses_the_model: false };
        let private = Some(outline(std::iter::repeat_n((fingerprint, 1), count)));
        let manifest = Manifest { private, ..manifest.clone() };
        reader.passages(&manifest, &json_lines(&[line]).repeat(count))
    };
    let (known, held) =
        (fingerprint(CARD, long), [(0, proof(CARD, &manifest.client, &tokens(long)))]);
    for refused in [read(&mut reader, 65, known, &[]), read(&mut reader, 65, SALT, &held)] {
        assert!(refused.err().unwrap().contains("stands for 68157440 bytes"));
    }

    // Many artifacts share one limit, from which an ordinary one takes nothing.
    reader.room = 3 << 20;
    let Ok(Content::Passages(passages)) = read(&mut reader, 2, known, &[]) else { panic!() };
    assert!(passages.iter().all(|passage| passage.is_private() && passage.text() == long));
    assert!(read(&mut reader, 2, known, &[]).is_err());
    reader.room = 0;
    assert!(read(&mut reader, 2, SALT, &[]).is_ok());
}
