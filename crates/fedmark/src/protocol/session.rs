//! One round as the ledger has it so far, and the rules from its card to its settlement.

use std::collections::{BTreeMap, HashMap};

use super::{
    Amendment, Book, Card, Disputes, History, Manifest, Rejection, Reveal, Sellers, Stamp,
    Withdrawal,
};
use crate::payment::Standing;
use crate::round::Past;
use crate::settlement::{Settlement, Statement};
use crate::types::{Check, Digest, FaultKind, MAX_EXACT, MAX_MINOR_UNITS, PublicKey};
use crate::types::{fault, require, require_line};

#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) card: Card,
    /// The card's hash.
    pub(crate) id: Digest,
    /// The index of the card's entry.
    pub(crate) index: usize,
    /// The card's auditor, or the key that has replaced that one.
    pub(crate) auditor: PublicKey,
    /// In the order of commitment.
    pub(crate) manifests: Vec<Manifest>,
    /// Those that their sellers took back. They are not among `manifests`.
    pub(crate) withdrawn: Vec<Manifest>,
    /// The entries of each seller that withdrew all that it had.
    pub(crate) departed: HashMap<String, Vec<usize>>,
    /// In the order of their first manifests.
    pub(crate) members: Vec<Member>,
    numbers: HashMap<String, usize>,
    pub(crate) reveal: Option<Reveal>,
    pub(crate) rejections: Vec<Rejection>,
    /// Those that no settlement has ended yet.
    statements: Vec<Statement>,
    pub(crate) settled: Option<Settled>,
    pub(crate) privacy: Book,
    /// By the index of each one's entry.
    pub(crate) amendments: BTreeMap<usize, Amendment>,
}

/// A seller's part in one round.
#[derive(Debug, Default)]
pub(crate) struct Member {
    pub(crate) name: String,
    /// Each artifact's place among the manifests, and whether it is rejected.
    pub(crate) artifacts: HashMap<String, (usize, bool)>,
    /// Of the artifacts that are not rejected.
    cost: i64,
    /// Fixed at the reveal.
    pub(crate) past: Past,
    pub(crate) history: Option<History>,
    /// The entries that it may read.
    pub(crate) entries: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Settled {
    pub(crate) settlement: Settlement,
    pub(crate) at: Stamp,
    pub(crate) disputes: Disputes,
}

impl Session {
    pub(crate) fn new(card: Card, id: Digest, index: usize) -> Self {
        Self {
            auditor: card.auditor,
            card,
            id,
            index,
            manifests: Vec::new(),
            withdrawn: Vec::new(),
            departed: HashMap::new(),
            members: Vec::new(),
            numbers: HashMap::new(),
            reveal: None,
            rejections: Vec::new(),
            statements: Vec::new(),
            settled: None,
            privacy: Book::default(),
            amendments: BTreeMap::new(),
        }
    }

    pub(crate) fn number(&self, client: &str) -> Check<usize> {
        let round = self.card.round;
        let unknown = || fault!(Unknown, "round {round} has no `{client}`");
        self.numbers.get(client).copied().ok_or_else(unknown)
    }

    /// Lets `client` read the entry with this index.
    pub(crate) fn share_entry(&mut self, client: &str, index: usize) -> Check<&mut Member> {
        let number = self.number(client)?;
        self.members[number].entries.push(index);
        Ok(&mut self.members[number])
    }

    pub(crate) fn member(&self, client: &str) -> Check<&Member> {
        Ok(&self.members[self.number(client)?])
    }

    /// The place among the manifests of one of `client`'s artifacts.
    pub(crate) fn artifact(&self, client: &str, artifact: &str) -> Check<usize> {
        let place = self.member(client)?.artifacts.get(artifact).map(|&(place, _)| place);
        place.ok_or_else(|| fault!(Unknown, "`{client}` submitted no artifact `{artifact}`"))
    }

    pub(crate) fn settled(&self) -> Check<&Settled> {
        self.settled
            .as_ref()
            .ok_or_else(|| fault!(Early, "round {} is not settled", self.card.round))
    }

    /// Whether a settlement has begun and not ended.
    pub(crate) fn is_half_settled(&self) -> bool {
        self.settled.is_none() && !(self.statements.is_empty() && self.rejections.is_empty())
    }

    /// The seed of the valuation. Each seller's commitment holds a salt of its choosing, and the
    /// operator's salt was hidden from them, so neither side alone picks it. A local round has no
    /// other side, and keeps its seed so that it can be repeated.
    pub(crate) fn seed(&self, reveal: &Reveal) -> u64 {
        if self.card.local {
            return reveal.seed;
        }
        let commitments: Vec<Digest> = self.manifests.iter().map(|m| m.commitment).collect();
        let mixed = Digest::of("mixed-seed", &(reveal, commitments));
        u64::from_be_bytes(*mixed.0.first_chunk().expect("a hash has 32 bytes"))
    }

    /// Takes a manifest whose signature is checked.
    pub(crate) fn submit(&mut self, manifest: Manifest, Stamp { index, time }: Stamp) -> Check {
        let Manifest { client, artifact, kind, cost, privacy, licence, .. } = &manifest;
        let (round, member) = (self.card.round, self.member(client).ok());
        let is_new = member.is_none_or(|member| !member.artifacts.contains_key(artifact));
        require!(
            is_new,
            Replayed,
            "`{client}` has already submitted `{artifact}` in round {round}"
        );
        require!(
            !self.withdrawn.contains(&manifest),
            Replayed,
            "this very submission was withdrawn; make a new one"
        );
        self.require_standing()?;
        require!(
            self.is_open(time),
            Late,
            "round {round} takes no more submissions; wait for the next"
        );
        require!(self.card.types.contains(kind), Invalid, "the card takes no `{kind}` artifacts");
        self.card.privacy.admit(&manifest)?;
        require!(!artifact.is_empty(), Invalid, "give the artifact a name");
        require_line("artifact's name", artifact)?;
        require_line("licence", licence.as_deref().unwrap_or_default())?;
        let room = MAX_MINOR_UNITS - member.map_or(0, |member| member.cost);
        require!(
            (0..=room).contains(cost),
            Invalid,
            "`{client}` has room for a cost of 0 to {room}"
        );
        require!((0..MAX_EXACT as i64).contains(privacy), Invalid, "the privacy is out of range");

        let number = *self.numbers.entry(client.clone()).or_insert(self.members.len());
        if number == self.members.len() {
            let entries = self.departed.remove(client).unwrap_or_default();
            self.members.push(Member { name: client.clone(), entries, ..Member::default() });
        }
        let member = &mut self.members[number];
        member.artifacts.insert(artifact.clone(), (self.manifests.len(), false));
        member.cost += cost;
        member.entries.push(index);
        self.manifests.push(manifest);
        Ok(())
    }

    fn is_open(&self, time: u64) -> bool {
        self.reveal.is_none() && self.card.closes.is_none_or(|closes| time < closes)
    }

    /// Takes a withdrawal whose signature is checked. The round goes on as if the artifact had never come, and
    /// a seller that has no other leaves it.
    pub(crate) fn withdraw(
        &mut self,
        withdrawal: Withdrawal,
        Stamp { index, time }: Stamp,
    ) -> Check {
        let Withdrawal { client, artifact, commitment, .. } = withdrawal;
        let place = self.artifact(&client, &artifact)?;
        self.require_standing()?;
        require!(
            self.is_open(time),
            Late,
            "round {} is closed, so nothing can be withdrawn",
            self.card.round
        );
        require!(
            self.manifests[place].commitment == commitment,
            Replayed,
            "it withdraws an earlier `{artifact}`"
        );

        let manifest = self.manifests.remove(place);
        let member = self.share_entry(&client, index)?;
        member.artifacts.remove(&artifact);
        member.cost -= manifest.cost;
        self.withdrawn.push(manifest);
        let places = self.members.iter_mut().flat_map(|member| member.artifacts.values_mut());
        places.for_each(|(own, _)| *own -= usize::from(*own > place));
        self.departed.extend(
            self.members
                .extract_if(.., |own| own.artifacts.is_empty())
                .map(|own| (own.name, own.entries)),
        );
        self.members.sort_by_cached_key(|member| member.artifacts.values().map(|own| own.0).min());
        self.numbers = self.members.iter().map(|member| member.name.clone()).zip(0..).collect();
        Ok(())
    }

    pub(crate) fn open(&mut self, reveal: Reveal, time: u64, sellers: &mut Sellers) -> Check {
        let round = self.card.round;
        self.require_standing()?;
        require!(self.reveal.is_none(), Replayed, "round {round} is closed already");
        let wait = self.card.closes.map_or(0, |closes| closes.saturating_sub(time));
        require!(wait == 0, Early, "round {round} takes submissions for {wait} s more");
        require!(reveal.seal() == self.card.seed, Card, "the seed is not the card's");
        for member in &mut self.members {
            member.past = sellers.known(&member.name).past();
        }
        (self.reveal, self.privacy.revealed) = (Some(reveal), time);
        Ok(())
    }

    fn require_valuing(&self) -> Check<&Reveal> {
        let round = self.card.round;
        self.require_standing()?;
        require!(self.settled.is_none(), Replayed, "round {round} is settled, and never changes");
        self.reveal.as_ref().ok_or_else(|| fault!(Early, "round {round} is not closed yet"))
    }

    pub(crate) fn reject(&mut self, rejection: Rejection, index: usize) -> Check {
        self.require_valuing()?;
        require!(self.statements.is_empty(), Late, "rejections come before statements");
        require_line("reason", &rejection.reason)?;
        let place = self.artifact(&rejection.client, &rejection.artifact)?;
        let number = self.number(&rejection.client)?;
        let member = &mut self.members[number];
        let before = member.artifacts.insert(rejection.artifact.clone(), (place, true));
        require!(before == Some((place, false)), Replayed, "the artifact is rejected already");
        member.cost -= self.manifests[place].cost;
        member.entries.push(index);
        self.rejections.push(rejection);
        Ok(())
    }

    pub(crate) fn state(
        &mut self,
        statement: Statement,
        history: History,
        index: usize,
        sellers: &mut Sellers,
    ) -> Check {
        self.require_valuing()?;
        let Statement { id, terms, .. } = &statement;
        let member = self.members.get_mut(self.statements.len()).filter(|next| next.name == *id);
        let misplaced =
            || fault!(Payment, "each seller has one statement, in the order of commitment");
        let member = member.ok_or_else(misplaced)?;
        require!(terms.cost == member.cost, Payment, "its cost is not that of its manifests");
        let kept = member.artifacts.values().filter(|(_, is_rejected)| !is_rejected);
        let privacy = kept.map(|&(place, _)| self.manifests[place].privacy);
        let privacy = privacy.fold(0, i64::saturating_add);
        require!(terms.privacy == privacy, Payment, "its ε is not that of its manifests");
        let is_public = self.card.public.contains(id);
        let is_listed = is_public == (terms.standing == Standing::Public);
        require!(is_listed, Payment, "the card lists it otherwise");
        let is_exempt = is_public || self.card.pricing.risk.cleared.contains(id);
        let is_carried = is_exempt || terms.manipulation >= member.past.risk;
        require!(is_carried, Payment, "its risk is less than earlier rounds left it with");
        let due = sellers.known(id).history(member.past.risk, &statement);
        require!(history == due, Invalid, "its history is not what the earlier rounds give");
        member.history = Some(history);
        member.entries.push(index);
        self.statements.push(statement);
        Ok(())
    }

    pub(crate) fn settle(
        &mut self,
        mut settlement: Settlement,
        at: Stamp,
        sellers: &mut Sellers,
    ) -> Check {
        let seed = self.seed(self.require_valuing()?);
        self.require_certified(at.time)?;
        require!(settlement.contract == self.card.pricing, Card, "its terms are not the card's");
        require!(settlement.seed == seed.to_string(), Card, "its seed is not the revealed one");
        require!(settlement.clients.is_empty(), Invalid, "it lists clients of its own");
        if let Some(Member { name, .. }) = self.members.get(self.statements.len()) {
            return Err(fault!(Payment, "`{name}` has no statement"));
        }
        settlement.clients = self.statements.clone();
        if let Some(first) = settlement.miscalculations().first() {
            return Err(FaultKind::Payment.because(first));
        }

        for (member, statement) in self.members.iter().zip(std::mem::take(&mut self.statements)) {
            let history = member.history.expect("each member has a statement");
            sellers.known(&member.name).last = Some((self.card.round, history, statement.terms));
        }
        let disputes = Disputes::new(&settlement);
        self.settled = Some(Settled { settlement, at, disputes });
        Ok(())
    }
}
