//! Admit: read the registry, and each seller's artifacts from inside the market's folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use files::{Decimal, Error, Result, Settings};
use rayon::prelude::*;

use super::offer::Offer;
use super::pricing::{Pricing, millionths};
use crate::artifact::relative;
use crate::card::{Checked, Kind, Listing, Listings, Registry, licence_objection};
use crate::ledger::canonical::MAX_EXACT;
use crate::pipeline::Stack;
use crate::protocol::identity::client_name;
use crate::protocol::session::as_line;
use crate::retrieval::normalise;

/// Who sells what, in the order of commitment.
#[derive(Debug, Default)]
pub(crate) struct Admitted {
    pub(crate) offers: Vec<Offer>,
    pub(crate) owners: BTreeMap<String, String>,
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
/// absence, is its seller's, and rejects that artifact alone.
pub(crate) fn admit(
    registry: Registry,
    settings: &Settings,
    Checked { pricing, rules, .. }: &Checked,
    (kinds, stack): (&[Kind], Option<&Stack>),
    scope: Scope,
) -> crate::error::Result<Admitted> {
    let root = registry.root.canonicalize().map_err(|e| Error::io(&registry.root, "read", &e))?;
    let listings: Vec<(usize, Listing)> = match &registry.listings {
        Listings::Tables(tables) => tables.iter().cloned().enumerate().collect(),
        Listings::File(path) => read_registry(path)?,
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
        if scope == Scope::Public && listing.public != Some(true) {
            continue;
        }
        if !kinds.contains(kind) {
            let message = format!("no stage of this market uses `{kind}`; {}", kind.remedy());
            return Err(fault("type", message).into());
        }
        unpriced.extend((cost.is_none() && listing.public != Some(true)).then_some(*place));
        let cost = cost.map_or(Ok(0), |cost| pricing.currency.minor_units(cost));
        let (cost, privacy) = (cost.map_err(|m| fault("cost", m))?, epsilon(*privacy));
        let (path, objection) = match inside(&root, &listing.path) {
            Ok(path) => (path, licence_objection(&rules.licences, licence.as_deref())),
            Err(message) => {
                let is_seller_s = !admitted.public.contains(&client);
                let path = listed_inside(&root, &listing.path).filter(|_| is_seller_s);
                let path = path.ok_or_else(|| fault("path", message))?;
                let objection = unusable(&root, &path);
                (path, Some(objection))
            }
        };
        let name = as_line(&relative(&root, &path));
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
    if let Some(&place) = unpriced.first() {
        let count = unpriced.len();
        let message = format!("none is given, so it counts as 0 (artifacts without one: {count})");
        admitted.warnings.push(fault(place, "cost", message).to_string());
    }
    admitted.read(&root, &paths, pricing)?;
    admitted.vet(stack)?;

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

    /// Reads each offer that is not rejected already from its path.
    fn read(&mut self, root: &Path, paths: &[PathBuf], pricing: &Pricing) -> Result<()> {
        let read = |(offer, path): (&mut Offer, &PathBuf)| {
            match offer.contents.is_ok().then(|| offer.read(root, path, pricing)) {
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
    fn vet(&mut self, stack: Option<&Stack>) -> crate::error::Result<()> {
        for offer in &mut self.offers {
            offer.vet(stack)?;
            let Offer { client, artifact, contents, .. } = &*offer;
            self.warnings.extend(match contents {
                Err(reason) => Some(format!("`{artifact}` of `{client}` is rejected: {reason}")),
                _ if offer.is_empty() => {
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
    Ok(rows
        .map(|row| (row.line, Listing { path: folder.join(&row.value.path), ..row.value }))
        .collect())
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

/// A direct path to `path`, if it leads to a file or a folder under `root`. A file keeps the name
/// by which it was listed, since that tells its format even when it is a link.
fn inside(root: &Path, path: &Path) -> Result<PathBuf, String> {
    let unreadable = |error| Error::io(path, "read", &error).to_string();
    let real = path.canonicalize().map_err(unreadable)?;
    if !real.starts_with(root) || real == root {
        return Err(format!(
            "{} is not inside the market's folder, {}; move it there, or set `root` to a folder \
             that holds every artifact",
            real.display(),
            root.display()
        ));
    }
    if !real.is_file() && !real.is_dir() {
        return Err(format!("{} is neither a file nor a folder", real.display()));
    }
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if real.is_file() => {
            Ok(folder.canonicalize().map_err(unreadable)?.join(name))
        }
        _ => Ok(real),
    }
}

/// The place under `root` that `path` names, whatever lies there. It is not safe to read.
fn listed_inside(root: &Path, path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().skip(1).find_map(|folder| {
        let rest = path.strip_prefix(folder).ok()?;
        let real = folder.canonicalize().ok()?;
        let descends = rest.components().all(|part| matches!(part, Component::Normal(_)));
        (descends && real.starts_with(root)).then(|| real.join(rest))
    })
}

/// Why [`inside`] refuses such a place. It goes into the ledger, so it names nothing outside `root`.
fn unusable(root: &Path, path: &Path) -> String {
    let name = relative(root, path);
    match path.metadata() {
        Err(error) => {
            format!("{name}: cannot read it: {error}; check the path, and any link in it")
        }
        Ok(_) => format!(
            "{name}: it leads to no plain file or folder inside the market's folder; replace it \
             with a copy"
        ),
    }
}
