//! Admit: read the registry, and each seller's artifacts from inside the market's folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use files::{Decimal, Error, Result, Settings};
use rayon::prelude::*;

use super::locate::locate;
use super::offer::Offer;
use super::pricing::{Pricing, millionths};
use crate::artifact::relative;
use crate::card::{Checked, Kind, Listing, Listings, Registry, licence_objection};
use crate::ledger::canonical::MAX_EXACT;
use crate::pipeline::Stack;
use crate::protocol::identity::client_name;
use crate::protocol::session::as_line;
use crate::retrieval::export::{Export, Holding};
use crate::retrieval::normalise;

/// Who sells what, in the order of commitment.
#[derive(Debug, Default)]
pub(crate) struct Admitted {
    pub(crate) offers: Vec<Offer>,
    pub(crate) owners: BTreeMap<String, String>,
    /// In minor units.
    pub(crate) minimums: BTreeMap<String, i64>,
    /// The clients that are served unpaid.
    pub(crate) public: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

/// Which of the listed artifacts are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    All,
    /// The others' sellers submit them themselves.
    Public,
}

/// A fault in the registry is the operator's, and stops the round. A fault in an artifact, or its
/// absence, is its seller's, and rejects that artifact alone. With an export, the passages are its own.
pub(crate) fn admit(
    (registry, export): (Registry, Option<Export>),
    settings: &Settings,
    Checked { pricing, rules, .. }: &Checked,
    (kinds, stack): (&[Kind], Option<&Stack>),
    scope: Scope,
) -> crate::error::Result<Admitted> {
    let root = registry.root.canonicalize().map_err(|e| Error::io(&registry.root, "read", &e))?;
    let listings: Vec<(usize, Listing)> = match (&registry.listings, &export) {
        (Listings::Tables(tables), Some(export)) if tables.is_empty() => {
            let named = |it: &Holding| Listing { client: it.client.clone(), ..Listing::default() };
            export.holdings.iter().map(named).enumerate().collect()
        }
        (Listings::Tables(tables), _) => tables.iter().cloned().enumerate().collect(),
        (Listings::File(path), _) => read_registry(path)?,
    };
    let fault = |place: usize, key: &str, message: String| match &registry.listings {
        Listings::Tables(_) => settings.error(&format!("artifacts.{place}.{key}"), message),
        Listings::File(path) => Error::at(path, Some(place), format!("`{key}`: {message}")),
    };

    let mut admitted = Admitted::default();
    let (mut spellings, mut names) = (HashMap::new(), HashSet::new());
    let (mut paths, mut unpriced) = (Vec::new(), Vec::new());
    for (place, listing) in &listings {
        let fault = |key, message| fault(*place, key, message);
        let Listing { kind, cost, privacy, licence, .. } = listing;
        let client = enrol(&mut spellings, &listing.client).map_err(|m| fault("client", m))?;
        admitted.vouch(&client, listing).map_err(|message| fault("owner", message))?;
        admitted.promise(&client, listing, pricing).map_err(|message| fault("minimum", message))?;
        if scope == Scope::Public && listing.public != Some(true) {
            continue;
        }
        if !kinds.contains(kind) {
            let message = format!("no stage of this market uses `{kind}`; {}", kind.remedy());
            return Err(fault("type", message).into());
        }
        let is_public = admitted.public.contains(&client);
        unpriced.extend((cost.is_none() && !is_public && !pricing.is_royalty()).then_some(*place));
        let cost = cost.map_or(Ok(0), |cost| pricing.currency.minor_units(cost));
        let (cost, privacy) = (cost.map_err(|m| fault("cost", m))?, epsilon(*privacy));
        let located = match &listing.path {
            _ if export.is_some() => Ok((None, None)),
            None if pricing.has_command() => Ok((None, None)),
            None => Err("it is missing or empty; name the artifact's file or folder".to_owned()),
            Some(path) => locate(&root, path, is_public).map(|(path, why)| (Some(path), why)),
        };
        let (path, objection) = located.map_err(|message| fault("path", message))?;
        let objection =
            objection.or_else(|| licence_objection(&rules.licences, licence.as_deref()));
        let name = path.as_ref().map_or("catalogue".into(), |it| as_line(&relative(&root, it)));
        let numbered = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name} ({n})") });
        let mut unused = numbered.filter(|name| names.insert((client.clone(), name.clone())));
        admitted.offers.push(Offer {
            artifact: unused.next().expect("numbers do not run out"),
            client,
            kind: *kind,
            cost,
            privacy: privacy.map_err(|message| fault("privacy", message))?,
            licence: licence.as_deref().map(as_line),
            contents: objection.map_or(Ok(vec![]), Err),
            good: None,
        });
        paths.push(path);
    }
    let promised = admitted.minimums.values().fold(0, |sum, &it| i64::saturating_add(sum, it));
    if let (Listings::File(_), [_, _, .., (place, last)]) = (&registry.listings, &listings[..])
        && admitted.is_total(last, promised, export.as_ref())
    {
        let message = "it is the sum of those above, and its client has nothing to sell; remove this \
                       row if it is a total, or else move it up";
        return Err(fault(*place, "minimum", message.to_owned()).into());
    }
    if promised > pricing.payment.budget {
        let promised = pricing.currency.money(promised);
        let message = format!("the sellers' minimums come to {promised}; raise it to that or more");
        return Err(settings.error("budget", message).into());
    }
    if let Some(&place) = unpriced.first() {
        let count = unpriced.len();
        let message = format!("none is given, so it counts as 0 (artifacts without one: {count})");
        admitted.warnings.push(fault(place, "cost", message).to_string());
    }
    admitted.read(&root, &paths, pricing)?;
    export.map(|export| admitted.stock(export)).transpose()?;
    admitted.vet(stack, &paths, pricing)?;

    match (scope, admitted.offers.iter().all(|offer| offer.contents.is_err())) {
        (Scope::All, true) => Err(settings
            .error(
                "artifacts",
                match admitted.warnings.last() {
                    Some(reason) => format!("every artifact is rejected; {reason}"),
                    None => "no artifact is listed; add a row for each".to_owned(),
                },
            )
            .into()),
        (Scope::Public, _) if admitted.offers.len() < listings.len() => {
            let count = listings.len() - admitted.offers.len();
            let note = format!(
                "{count} listed artifacts are not public, so their sellers must submit them"
            );
            admitted.warnings.push(note);
            Ok(admitted)
        }
        _ => Ok(admitted),
    }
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
    fn promise(
        &mut self,
        client: &str,
        listing: &Listing,
        pricing: &Pricing,
    ) -> Result<(), String> {
        let minimum = listing.minimum.map(|it| pricing.currency.minor_units(it)).transpose()?;
        let Some(minimum) = minimum.filter(|&minimum| minimum > 0) else { return Ok(()) };
        let fault = if !pricing.is_royalty() {
            "only royalties have one; set payment.mode = \"royalty\", or remove it"
        } else if self.public.iter().any(|public| public == client) {
            "a public corpus is not paid; remove one or the other"
        } else if *self.minimums.entry(client.into()).or_insert(minimum) != minimum {
            "an earlier row gives this client another minimum; give it one, for all its rows"
        } else {
            return Ok(());
        };
        Err(fault.to_owned())
    }

    /// Whether a row looks like a spreadsheet's total, which would be paid as a seller's minimum.
    fn is_total(&self, row: &Listing, promised: i64, export: Option<&Export>) -> bool {
        let is_its = |client: &str| normalise(client) == normalise(&row.client);
        let sells = export.map_or(row.path.is_some(), |export| {
            export.holdings.iter().any(|holding| is_its(&holding.client))
        });
        !sells && self.minimums.iter().any(|(client, &own)| is_its(client) && own == promised - own)
    }

    /// Gives each client's first offer that is not rejected all that the export has of that client's.
    fn stock(&mut self, Export { path, holdings, .. }: Export) -> Result<()> {
        let mut offers = HashMap::new();
        for offer in self.offers.iter_mut().rev() {
            let known = offers.entry(normalise(&offer.client)).or_insert(None);
            *known = offer.contents.as_mut().ok().or(known.take());
        }
        for Holding { client, line, passages } in holdings {
            let Some(offer) = offers.remove(&normalise(&client)) else {
                let message = format!("`{client}` is not among the `artifacts`; add a row for it");
                return Err(Error::at(path, Some(line), message));
            };
            offer.into_iter().for_each(|contents| contents.clone_from(&passages));
        }
        Ok(())
    }

    /// Reads each offer that is not rejected already from its path.
    fn read(&mut self, root: &Path, paths: &[Option<PathBuf>], pricing: &Pricing) -> Result<()> {
        let read = |(offer, path): (&mut Offer, &Option<PathBuf>)| {
            let path = path.as_ref().filter(|_| offer.contents.is_ok());
            match path.map(|path| offer.read(root, path, pricing)) {
                // The reason goes into the ledger, which need not know the operator's folders.
                Some(Err(error)) if error.is_input() => {
                    let folder = root.join("");
                    offer.contents = Err(error.to_string().replace(&*folder.to_string_lossy(), ""));
                    Ok(())
                }
                other => other.unwrap_or(Ok(())),
            }
        };
        // Collected whole first, so that the error is the earliest on any number of threads.
        let read: Vec<_> = self.offers.par_iter_mut().zip(paths).map(read).collect();
        read.into_iter().collect()
    }

    /// Rejects what conflicts with the contract, and warns of all that is rejected or empty.
    fn vet(
        &mut self,
        stack: Option<&Stack>,
        paths: &[Option<PathBuf>],
        pricing: &Pricing,
    ) -> crate::error::Result<()> {
        for (offer, path) in self.offers.iter_mut().zip(paths) {
            // Only a command knows what fits its pipeline.
            if !pricing.has_command() {
                offer.vet(stack)?;
            }
            let Offer { client, artifact, contents, .. } = &*offer;
            self.warnings.extend(match contents {
                Err(reason) => Some(format!("`{artifact}` of `{client}` is rejected: {reason}")),
                _ if offer.is_empty() && path.is_some() => {
                    Some(format!("{artifact} holds no passage, so it earns nothing"))
                }
                _ => None,
            });
        }
        Ok(())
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

/// A declared privacy budget in millionths.
pub(crate) fn epsilon(written: Option<Decimal>) -> Result<i64, String> {
    (written.map_or(Some(0), millionths).filter(|&epsilon| epsilon < MAX_EXACT as i64))
        .ok_or_else(|| "write an ε from 0 to a billion, to six decimals".to_owned())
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
    match spellings.entry(normalise(&id)).or_insert_with(|| id.clone()) {
        known if *known == id => Ok(id),
        known => Err(format!(
            "`{id}` and `{known}` differ only in letter case or spaces; spell them alike if they \
             are one client, or rename one"
        )),
    }
}
