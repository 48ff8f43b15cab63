//! One seller's part of the ledger, with the proofs that it is there. Its page carries it whole.
//!
//! A page's text must be what its proof gives. For a page from another version, only the proof and the amount
//! are checked. A replay checks a seller's value, and not how that is divided among its documents.

use std::collections::HashMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{Account, Ledger};
use crate::log::{Checkpoint, Receipt};
use crate::protocol::{Entry, Event, Header, Session};
use crate::settlement::{EARNINGS_FILE, Earnings};
use crate::types::{
    Check, Digest, Error, PublicKey, Result, as_line, day_at, fault, newer_format, require,
};

const FORMAT: u32 = 1;
/// The program's, and after it that of the page's wording, which rises with any change to its text or style.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+3");
const BEGIN: &str = "-----BEGIN FEDMARK STATEMENT-----";
const END: &str = "-----END FEDMARK STATEMENT-----";

/// A seller's statement for one round, and for an earlier one to compare it with. It holds no other
/// seller's figures.
#[derive(Clone, Debug)]
pub struct Extract {
    pub(crate) proof: Proof,
    pub(crate) now: Period,
    pub(crate) before: Option<Period>,
}

/// One round of an [`Extract`], checked.
#[derive(Clone, Debug)]
pub(crate) struct Period {
    pub(crate) account: Account,
    /// Where values were traced to documents or slices.
    pub(crate) earnings: Earnings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proof {
    format: u32,
    /// Of the program that wrote the page.
    version: String,
    pub(super) operator: PublicKey,
    now: Papers,
    before: Option<Papers>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Papers {
    receipts: Vec<Receipt>,
    /// As it was hashed.
    earnings: Option<String>,
}

/// The earnings that were read, by their hashes.
type Lines = HashMap<Digest, String>;

impl Ledger {
    /// The extract of one `client` or of every seller, for a round that is by default the latest
    /// settled. Each is compared with round `since`, by default the seller's last before.
    pub fn extracts(
        &self,
        client: Option<&str>,
        round: Option<usize>,
        since: Option<usize>,
    ) -> Result<Vec<Extract>> {
        let (state, session) = (&self.state, self.state.settled_round(round)?);
        let round = session.card.round;
        let is_earlier = since.is_none_or(|since| (1..round).contains(&since));
        require!(is_earlier, Invalid, "round {round} can be compared only with an earlier round");
        let earlier = &state.rounds[since.map_or(0..round - 1, |since| since - 1..since)];
        let clients = match client {
            Some(client) => vec![state.sellers.spelled(client)],
            None => session.members.iter().map(|member| &*member.name).collect(),
        };
        let operator = state.operator().expect("a ledger with a round has an operator");
        let mut lines = HashMap::new();
        let extract = |client: &str| {
            let last = earlier
                .iter()
                .rfind(|session| session.member(client).is_ok() && !session.is_void());
            let mut papers = |session| self.papers(session, client, &mut lines);
            let (now, before) = (papers(session)?, last.map(papers).transpose()?);
            Ok(Proof { format: FORMAT, version: VERSION.into(), operator, now, before }.open()?)
        };
        clients.into_iter().map(extract).collect()
    }

    fn papers(&self, session: &Session, client: &str, lines: &mut Lines) -> Result<Papers> {
        let digest = session.settled()?.settlement.clients[session.number(client)?].earnings;
        let folder = session.folder(&self.folder);
        let mut find = |digest| {
            let path = folder.join(EARNINGS_FILE);
            if !lines.contains_key(&digest) && path.exists() {
                let text = files::read_text(&path)?;
                lines.extend(text.lines().map(|line| (Earnings::digest(line), line.to_owned())));
            }
            let message = format!(
                "it lacks the earnings of `{client}` that the ledger signs; move it away, and \
                 repeat the command that settled the round"
            );
            lines.remove(&digest).ok_or_else(|| files::Error::at(path, None, message))
        };
        let earnings = digest.map(&mut find).transpose()?;
        let receipts = session.entries_of(client)?.into_iter().map(|index| self.receipt(index));
        Ok(Papers { receipts: receipts.collect::<Result<_>>()?, earnings })
    }
}

impl Proof {
    /// Those of the later round.
    pub(crate) fn receipts(&self) -> &[Receipt] {
        &self.now.receipts
    }

    /// Checks a proof that a service sent, for a page that this program will write.
    pub(crate) fn open_here(self) -> Check<Extract> {
        require!(self.format == FORMAT, Invalid, "{}", newer_format(self.format));
        Self { version: VERSION.into(), ..self }.open()
    }

    fn open(self) -> Check<Extract> {
        let signed = self.now.receipts.first().map(|receipt| &receipt.checkpoint);
        let signed = signed.filter(|checkpoint| checkpoint.is_signed_by(self.operator));
        let signed = signed.ok_or_else(|| fault!(Forged, "its checkpoint is not signed"))?;
        let now = self.now.open(signed)?;
        let before = self.before.as_ref().map(|papers| papers.open(signed)).transpose()?;
        let precedes = |Period { account: old, .. }: &Period| {
            old.statement.id == now.account.statement.id && old.round < now.account.round
        };
        require!(before.iter().all(precedes), Invalid, "its rounds are not one seller's, in order");
        Ok(Extract { proof: self, now, before })
    }
}

impl Papers {
    fn open(&self, signed: &Checkpoint) -> Check<Period> {
        let entry = |receipt: &Receipt| {
            let is_proved = receipt.checkpoint == *signed && receipt.is_included();
            require!(is_proved, Changed, "entry {} is not in the signed ledger", receipt.index);
            Entry::parse(&receipt.entry)
        };
        let entries = self.receipts.iter().map(entry).collect::<Check<_>>()?;
        let (account, line) = (Account::from_entries(entries)?, self.earnings.as_deref());
        let is_signed = line.map(Earnings::digest) == account.statement.earnings;
        require!(is_signed, Changed, "its earnings are not those that the ledger signs");
        let earnings = line.map(serde_json::from_str::<Earnings>).transpose().ok();
        let earnings = earnings.filter(|own| own.iter().all(|own| own.format == Earnings::FORMAT));
        let newer = || fault!(Invalid, "its earnings are from a newer fedmark; upgrade");
        Ok(Period { account, earnings: earnings.ok_or_else(newer)?.unwrap_or_default() })
    }
}

impl Extract {
    /// Checks the proof in a page, against the operator's `key` if one is given. If the page
    /// [is current](Self::is_current), its text must also be what the proof gives, and otherwise its amount.
    ///
    /// A page that does not hold is [`Error::Refused`](crate::Error::Refused).
    pub fn read(path: impl AsRef<Path>, key: Option<PublicKey>) -> Result<Self> {
        let page = files::read_text(&path)?;
        // The last, since a seller's own text above it may hold these words too.
        let armoured = page.rsplit_once(BEGIN).and_then(|(_, rest)| rest.split_once(END));
        let foreign = || Error::at(&path, "it is not a page of `fedmark statement`; name one");
        let armoured = armoured.ok_or_else(foreign)?.0.replace(char::is_whitespace, "");
        let json = BASE64_STANDARD.decode(armoured).unwrap_or_default();
        if let Ok(Header { format: format @ 2.. }) = serde_json::from_slice(&json) {
            return Err(Error::at(&path, newer_format(format)));
        }
        let proof = serde_json::from_slice::<Proof>(&json);
        let extract = proof.map_err(|_| fault!(Changed, "its proof is damaged"))?.open()?;
        let signer = extract.proof.operator;
        require!(key.unwrap_or(signer) == signer, Forged, "it is signed by another key, {signer}");
        let (shown, due) = (words(&page), extract.account().due().to_string());
        let headline = page.split_once("<dd>").and_then(|(_, rest)| rest.split([' ', '<']).next());
        let is_true = if extract.is_current() {
            shown == words(&extract.page())
        } else {
            headline == Some(&due)
        };
        require!(
            is_true,
            Changed,
            "the page does not show what its proof holds; use an unedited copy"
        );
        Ok(extract)
    }

    /// The seller's account of the later round.
    pub fn account(&self) -> &Account {
        &self.now.account
    }

    /// Whether this version of fedmark wrote it. Another may word its pages otherwise.
    pub fn is_current(&self) -> bool {
        self.proof.version == VERSION
    }

    /// A name for its page that is safe on any system, and that no other seller's has.
    pub fn file_name(&self) -> String {
        let (id, round) = (&self.account().statement.id, self.account().round);
        let is_safe = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
        let safe: String = id.chars().map(|c| if is_safe(&c) { c } else { '-' }).take(48).collect();
        match safe == *id {
            true => format!("round-{round}-{id}.html"),
            false => format!("round-{round}-{safe}.{:.8}.html", Digest::of("file", id)),
        }
    }

    pub(crate) fn checkpoint(&self) -> &Checkpoint {
        &self.proof.now.receipts[0].checkpoint
    }

    /// The proof as lines of text.
    pub(crate) fn armoured(&self) -> String {
        let text = BASE64_STANDARD.encode(serde_json::json!(self.proof).to_string());
        let lines = text.as_bytes().chunks(96).map(String::from_utf8_lossy);
        format!("{BEGIN}\n{}\n{END}", Vec::from_iter(lines).join("\n"))
    }
}

/// What a page says, without its markup and line ends.
fn words(page: &str) -> Vec<&str> {
    let texts = page.split('<').filter_map(|part| Some(part.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect()
}

impl Receipt {
    /// Checks that the receipt in a file is signed with the operator's `key`, and says what its entry is.
    ///
    /// A receipt that does not hold is [`Error::Refused`](crate::Error::Refused).
    pub fn verify(path: impl AsRef<Path>, key: PublicKey) -> Result<String> {
        let foreign = |error| {
            Error::at(&path, format!("this is not a receipt ({error}); name one that fedmark kept"))
        };
        let receipt: Self = serde_json::from_str(&files::read_text(&path)?).map_err(foreign)?;
        require!(
            receipt.checkpoint.is_signed_by(key),
            Forged,
            "it is not signed by this operator's key"
        );
        require!(
            receipt.is_included(),
            Changed,
            "its entry is not in the signed ledger; use an unedited copy"
        );
        let Entry { index, time, event, .. } = Entry::parse(&receipt.entry)?;
        let artifact = match &event {
            Event::Manifest(own) => format!(" for `{}`", own.body.artifact),
            Event::Withdrawal(own) => format!(" of `{}`", own.body.artifact),
            _ => String::new(),
        };
        Ok(as_line(&format!(
            "{}{artifact} on {}, as entry {index} of {}",
            event.title(),
            day_at(time),
            receipt.checkpoint.origin
        )))
    }
}

impl Checkpoint {
    /// Reads a checkpoint's file, or takes the checkpoint from a receipt's or a statement's.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let text = files::read_text(&path)?;
        if text.trim_start().starts_with('<') {
            return Ok(Extract::read(path, None)?.checkpoint().clone());
        }
        let checkpoint = if text.trim_start().starts_with('{') {
            let receipt = serde_json::from_str::<Receipt>(&text);
            receipt.map_err(|error| format!("this is not a receipt: {error}")).and_then(|receipt| {
                let damaged = "the receipt's entry is not in its checkpoint; use an unedited copy";
                receipt.is_included().then_some(receipt.checkpoint).ok_or(damaged.to_owned())
            })
        } else {
            // Pasting may have added spaces, which no signed line ends in.
            Self::try_from(text.lines().map(str::trim).collect::<Vec<_>>().join("\n"))
        };
        Ok(checkpoint.map_err(|message| files::Error::at(path, None, message))?)
    }
}
