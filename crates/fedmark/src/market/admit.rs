//! Admit: read the registry, and each seller's artifacts from inside the market's folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use files::{Error, Result, Settings};
use rayon::prelude::*;

use super::{Builder, Checked, Listing, Listings, locate, total_row};
use crate::artifact::{Content, Offer, declared_epsilon, licence_objection, relative};
use crate::contract::{Contract, Screening};
use crate::retrieval::{Catalogue, Export};
use crate::types::{Kind, Passage, as_line, client_name, name_key, normalise};

/// Who sells what, in the order of commitment.
#[derive(Debug, Default)]
pub(super) struct Admitted {
    pub(super) offers: Vec<Offer>,
    pub(super) owners: BTreeMap<String, String>,
    /// In minor units.
    pub(super) minimums: BTreeMap<String, i64>,
    /// The clients that are served unpaid.
    pub(super) public: Vec<String>,
    pub(super) warnings: Vec<String>,
}

/// A fault in the registry is the operator's, and stops the round. A fault in an artifact is its
/// seller's, and rejects that artifact alone. With an export, the passages are its own.
pub(super) fn admit(
    checked: &Checked,
    settings: &Settings,
    given: &Builder,
    export: Option<Export>,
    kinds: &[Kind],
) -> crate::types::Result<Admitted> {
    let Checked { contract, rules, setup, listings, root, .. } = checked;
    let root = root.canonicalize().map_err(|error| Error::io(root, "read", &error))?;
    let mut rows: Vec<(usize, Listing)> = match (listings, &export) {
        (Listings::Tables(tables), Some(export)) if tables.is_empty() => {
            let named =
                |own: &Catalogue| Listing { client: own.client.clone(), ..Default::default() };
            export.catalogues.iter().map(named).enumerate().collect()
        }
        (Listings::Tables(tables), _) => tables.iter().cloned().enumerate().collect(),
        (Listings::File(path), _) => read_registry(path)?,
    };
    for (place, seller) in (1..).zip(&given.sellers) {
        let listing = serde_json::from_value(serde_json::json!(seller));
        let listing = listing.map_err(|error| Error::at(format!("seller {place}"), None, error))?;
        rows.push((place, Listing { passages: Some(seller.passages.clone()), ..listing }));
    }
    let fault = |(place, row): &(usize, Listing), key: &str, message: String| match listings {
        _ if row.passages.is_some() => {
            Error::at(format!("seller {place}"), None, format!("`{key}`: {message}"))
        }
        Listings::Tables(_) => settings.error(&format!("artifacts.{place}.{key}"), message),
        Listings::File(path) => Error::at(path, Some(*place), format!("`{key}`: {message}")),
    };

    let mut admitted = Admitted::default();
    let (mut spellings, mut names) = (HashMap::new(), HashSet::new());
    let (mut paths, mut unpriced) = (Vec::new(), Vec::new());
    for row @ (_, listing @ Listing { kind, cost, privacy, licence, .. }) in &rows {
        let fault = |key| move |message| fault(row, key, message);
        let client = enrol(&mut spellings, &listing.client).map_err(fault("client"))?;
        admitted.vouch(&client, listing).map_err(fault("owner"))?;
        admitted.promise(&client, listing, contract).map_err(fault("minimum"))?;
        if given.is_tender && listing.public != Some(true) {
            continue;
        } else if !kinds.contains(kind) {
            let message = format!("no stage of this market uses `{kind}`; {}", kind.remedy());
            return Err(fault("type")(message).into());
        } else if *kind == Kind::Adapter && !cfg!(feature = "models") {
            return Err(fault("type")("an adapter needs fedmark's `models` feature".into()).into());
        }
        let is_public = admitted.public.contains(&client);
        let is_unpriced = cost.is_none() && !is_public && !contract.rule().serves_all;
        unpriced.extend(is_unpriced.then_some(row));
        let cost = cost.map_or(Ok(0), |cost| contract.currency.minor_units(cost));
        let cost = cost.map_err(fault("cost"))?;
        let privacy = declared_epsilon(*privacy).map_err(fault("privacy"))?;
        let located = match &listing.path {
            _ if export.is_some() || listing.passages.is_some() => Ok((None, None)),
            None if contract.has_command() => Ok((None, None)),
            None => Err("it is missing or empty; name the artifact's file or folder".to_owned()),
            Some(path) => locate(&root, path, is_public).map(|(path, why)| (Some(path), why)),
        };
        let (path, objection) = located.map_err(fault("path"))?;
        let name = path.as_ref().map_or("catalogue".into(), |path| as_line(&relative(&root, path)));
        let numbered = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name} ({n})") });
        let mut unused = numbered.filter(|name| names.insert((client.clone(), name.clone())));
        let artifact = unused.next().expect("numbers do not run out");

        let (file, texts) = (artifact.as_str().into(), listing.passages.iter().flatten().zip(1..));
        let passages = texts.filter_map(|(text, line)| Passage::read(text, &file, line)).collect();
        let objection = objection.or(licence_objection(&rules.licences, licence.as_deref()));
        let content = objection.map_or(Ok(Content::Passages(passages).into()), Err);
        let (kind, licence) = (*kind, licence.as_deref().map(as_line));
        admitted.offers.push(Offer { client, artifact, kind, cost, privacy, licence, content });
        paths.push(path);
    }
    let promised = admitted.minimums.values().fold(0, |sum, &own| i64::saturating_add(sum, own));
    let listed = &rows[..rows.len() - given.sellers.len()];
    if let Some((row, key)) = total_row(listed, contract, export.as_ref())
        .filter(|_| matches!(listings, Listings::File(_)))
    {
        let message = "this row looks like a total, and its client has nothing to sell; remove it if it is \
                       one, or else rename it and move it up";
        return Err(fault(row, key, message.to_owned()).into());
    }
    let Screening { rings, cleared, originals, syndicated, .. } = &contract.risk;
    for (key, names) in [
        ("rings", &rings.concat()),
        ("cleared", cleared),
        ("originals", originals),
        ("syndicated", syndicated),
    ] {
        // Sellers who will submit for themselves need not be listed.
        let stranger = names
            .iter()
            .find(|&name| !given.is_tender && spellings.get(&name_key(name)) != Some(name));
        let message = format!(
            "no client is called `{}`; spell it as its artifacts do",
            stranger.map_or("", String::as_str)
        );
        settings.require(stranger.is_none(), &format!("risk.{key}"), message)?;
    }
    let sum = contract.currency.money(promised);
    let message = format!("the sellers' minimums come to {sum}; raise it to that or more");
    settings.require(promised <= contract.payment.budget, "budget", message)?;
    if let Some(row) = unpriced
        .first()
        .filter(|row| row.1.passages.is_none() && listed.iter().any(|row| row.1.cost.is_some()))
    {
        return Err(fault(
            row,
            "cost",
            "it is empty, though other rows have one; write the cost, or 0".into(),
        )
        .into());
    } else if let (Some(row), count) = (unpriced.first(), unpriced.len()) {
        let message = format!("none is given, so it counts as 0 (artifacts without one: {count})");
        admitted.warnings.push(fault(row, "cost", message).to_string());
    }
    admitted.read(&root, &paths, contract)?;
    export.map(|export| admitted.stock(export)).transpose()?;
    // Only the operator's own utility knows what fits it.
    if !contract.has_command() {
        admitted.offers.iter_mut().try_for_each(|offer| setup.vet(offer))?;
    }
    admitted.warn(&paths);

    let is_usable = admitted.offers.iter().any(|offer| offer.content.is_ok());
    let message = match admitted.warnings.last() {
        Some(reason) => format!("every artifact is rejected; {reason}"),
        None => "no artifact is listed; add a row for each".to_owned(),
    };
    settings.require(is_usable || given.is_tender, "artifacts", message)?;
    let unread = rows.len() - paths.len();
    let note =
        format!("{unread} listed artifacts are not public, so their sellers must submit them");
    admitted.warnings.extend((unread > 0).then_some(note));
    Ok(admitted)
}

impl Admitted {
    /// Notes what the operator says of a row's client.
    fn vouch(&mut self, client: &str, listing: &Listing) -> Result<(), String> {
        if listing.public == Some(true) && !self.public.iter().any(|known| known == client) {
            self.public.push(client.to_owned());
        }
        match listing.owner.as_deref().map(normalise).filter(|owner| !owner.is_empty()) {
            Some(owner) if *self.owners.entry(client.into()).or_insert(owner.clone()) != owner => {
                Err("an earlier row gives this client another owner; name one".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// Notes the least that a row's client is paid. Its rows may repeat that, but not differ.
    fn promise(&mut self, client: &str, row: &Listing, contract: &Contract) -> Result<(), String> {
        let minimum = row.minimum.map(|own| contract.currency.minor_units(own)).transpose()?;
        let Some(minimum) = minimum.filter(|&minimum| minimum > 0) else { return Ok(()) };
        let fault = if !contract.rule().serves_all {
            "only royalties have minimums; set payment.mode = \"royalty\", or remove it"
        } else if self.public.iter().any(|public| public == client) {
            "a public corpus is not paid; remove either `public` or `minimum`"
        } else if *self.minimums.entry(client.into()).or_insert(minimum) != minimum {
            "an earlier row gives this client another minimum; give it one, for all its rows"
        } else {
            return Ok(());
        };
        Err(fault.to_owned())
    }

    /// Gives each client's first offer that is not rejected all that the export has of that client's.
    fn stock(&mut self, Export { path, catalogues, warnings, .. }: Export) -> Result<()> {
        self.warnings.extend(warnings);
        let mut offers = HashMap::new();
        for offer in self.offers.iter_mut().rev() {
            let known = offers.entry(name_key(&offer.client)).or_insert(None);
            *known = offer.content.as_mut().ok().or(known.take());
        }
        for Catalogue { client, line, passages } in catalogues {
            let Some(offer) = offers.remove(&name_key(&client)) else {
                let Some(line) = line else { continue };
                let message = format!("`{client}` is not among the `artifacts`; add a row for it");
                return Err(Error::at(path, Some(line), message));
            };
            if let Some(content) = offer {
                *content = Content::Passages(passages).into();
            }
        }
        Ok(())
    }

    /// Reads each offer that is not rejected already from its path.
    fn read(&mut self, root: &Path, paths: &[Option<PathBuf>], contract: &Contract) -> Result<()> {
        let read = |(offer, path): (&mut Offer, &Option<PathBuf>)| {
            let path = path.as_ref().filter(|_| offer.content.is_ok());
            let read = path.map_or(Ok(Vec::new()), |path| offer.read(root, path, contract));
            let Some(error) = read.as_ref().err().filter(|error| error.is_input()) else {
                return read;
            };
            // The reason goes into the ledger, which need not know the operator's folders.
            offer.content = Err(error.to_string().replace(&*root.join("").to_string_lossy(), ""));
            Ok(Vec::new())
        };
        // Collected whole first, so that the error is the earliest on any number of threads.
        let read: Vec<_> = self.offers.par_iter_mut().zip(paths).map(read).collect();
        read.into_iter().try_for_each(|notes| notes.map(|notes| self.warnings.extend(notes)))
    }

    /// Warns of all that is rejected or empty.
    fn warn(&mut self, paths: &[Option<PathBuf>]) {
        for (offer, path) in self.offers.iter().zip(paths) {
            let Offer { client, artifact, content, .. } = offer;
            if let Err(reason) = content {
                self.warnings.push(format!("`{artifact}` of `{client}` is rejected: {reason}"));
            } else if offer.is_empty() && path.is_some() {
                self.warnings.push(format!("{artifact} holds no passage, so it earns nothing"));
            }
        }
    }
}

impl Kind {
    /// What makes a market take it.
    fn remedy(self) -> &'static str {
        match self {
            Self::Retrieval => "an agent takes only adapters",
            Self::Prompt | Self::Demonstrations | Self::Adapter => "set `pipeline.reader`",
            Self::Update => "set `[pipeline.updates]`",
            Self::Preference => "add a `[pipeline]` table, and give queries `drafts`",
            Self::Safety => "set `pipeline.safety_probes`",
        }
    }
}

/// Each row with its line, and its path made relative to the registry's own file.
fn read_registry(path: &Path) -> Result<Vec<(usize, Listing)>> {
    let folder = path.with_file_name("");
    let rows = files::read_records::<Listing>(path)?.into_iter();
    let placed = |row: Listing| Listing { path: row.path.map(|path| folder.join(path)), ..row };
    Ok(rows.map(|row| (row.line, placed(row.value))).collect())
}

/// The client's name as it is kept. `spellings` is keyed by normalised name.
fn enrol(spellings: &mut HashMap<String, String>, name: &str) -> Result<String, String> {
    let id = client_name(name)?;
    match spellings.entry(name_key(&id)).or_insert_with(|| id.clone()) {
        known if *known == id => Ok(id),
        known => Err(format!(
            "`{id}` and `{known}` differ only in letter case or spaces; spell them alike if they \
             are one client, or rename one"
        )),
    }
}
