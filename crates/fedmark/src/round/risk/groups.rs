//! Clients that are paid as a group. A client joins one only by its own acts or on the operator's
//! word, so nobody can lower a rival's pay by copying it. A member reads its own findings, so they
//! name no other member.
//!
//! The paper also flags pairs that are worth more together than apart. In this game none is: a query
//! that two clients win together is won by one of them alone.

use std::collections::{BTreeMap, HashMap};

use super::Assessment;
use crate::payment;
use crate::round::Corpus;
use crate::settlement::{Finding, Flag};

/// One owner's clients are one player, so what is found against one counts against all.
pub(super) fn owners(corpus: &Corpus, risks: &mut [Assessment]) {
    for members in groups(corpus.owners.iter().copied().map(Some)) {
        let mut worst: BTreeMap<Flag, f64> = BTreeMap::new();
        for &Finding { flag, risk, .. } in members.iter().flat_map(|&m| &risks[m].findings) {
            if flag != Flag::Duplicate && risk > worst.get(&flag).copied().unwrap_or(0.0) {
                worst.insert(flag, risk);
            }
        }
        for &member in &members {
            risks[member].owner = Some(members[0]);
            for (&flag, &risk) in &worst {
                let summary = "This was found against another seller with the same owner.";
                risks[member].flag(flag, risk, summary.into(), Vec::new());
            }
        }
    }
}

/// Copiers with the same main source are taken for one seller under several names.
pub(super) fn sybils(corpus: &Corpus, sources: &[Option<usize>], risks: &mut [Assessment]) {
    for members in groups(sources.iter().copied()) {
        let source = sources[members[0]].map_or("", |source| &corpus.round.clients[source].id);
        let summary =
            format!("It is one of {} sellers that mostly repeat {source}.", members.len());
        for &member in &members {
            risks[member].sybils = Some(members[0]);
            risks[member].flag(Flag::Sybil, 0.0, summary.clone(), Vec::new());
        }
    }
}

/// Joins the rings that the contract lists, where they share a member.
pub(super) fn rings(corpus: &Corpus, risks: &mut [Assessment]) {
    let clients = corpus.round.clients.iter();
    let numbers: HashMap<&String, usize> = clients.map(|client| &client.id).zip(0..).collect();
    let mut parents: Vec<usize> = (0..risks.len()).collect();
    for ring in &corpus.round.contract.risk.rings {
        let members: Vec<usize> = ring.iter().filter_map(|id| numbers.get(id).copied()).collect();
        members.windows(2).for_each(|two| join(&mut parents, [two[0], two[1]]));
    }

    let roots = (0..risks.len()).map(|i| (!risks[i].is_exempt).then(|| root(&mut parents, i)));
    for members in groups(roots) {
        for &member in &members {
            risks[member].ring = Some(members[0]);
            let summary = format!("The contract lists it in a ring of {} sellers.", members.len());
            risks[member].flag(Flag::Ring, 0.0, summary, Vec::new());
        }
    }
}

fn join(parents: &mut [usize], pair: [usize; 2]) {
    let [a, b] = pair.map(|client| root(parents, client));
    parents[a.max(b)] = a.min(b);
}

fn root(parents: &mut [usize], mut client: usize) -> usize {
    while parents[client] != client {
        parents[client] = parents[parents[client]];
        client = parents[client];
    }
    client
}

/// The sets of two or more clients that have the same key.
fn groups(keys: impl Iterator<Item = Option<usize>>) -> Vec<Vec<usize>> {
    payment::groups(keys).into_iter().filter(|members| members.len() > 1).collect()
}
