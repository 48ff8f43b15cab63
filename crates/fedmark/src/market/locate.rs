//! Keeps a listed artifact inside the market's folder.

use std::path::{Component, Path, PathBuf};

use files::Error;

use crate::artifact::relative;
use crate::types::Result;

/// A path, and why its artifact is rejected if it cannot be used.
type Located = (PathBuf, Option<String>);

/// It is an error if the row itself points outside `root`, or to nothing, since those are the operator's
/// faults. So is any fault in what is public.
pub(super) fn locate(root: &Path, path: &Path, is_public: bool) -> Result<Located, String> {
    inside(root, path).map(|path| (path, None)).or_else(|message| {
        let path = listed_inside(root, path)
            .filter(|own| !is_public && own.symlink_metadata().is_ok())
            .ok_or(message)?;
        Ok((path.clone(), Some(format!("{}: {}", relative(root, &path), unusable(&path)))))
    })
}

/// A direct path to `path`, if it leads to a file or a folder under `root`. A file keeps the name
/// by which it was listed, since that tells its format even when it is a link.
fn inside(root: &Path, path: &Path) -> Result<PathBuf, String> {
    let unreadable = |error| Error::io(path, "read", &error).to_string();
    let real = path.canonicalize().map_err(unreadable)?;
    if !real.starts_with(root) || real == root {
        let (real, root) = (real.display(), root.display());
        let remedy = "move it there, or set `root` to a folder that holds every artifact";
        return Err(format!("{real} is not inside the market's folder, {root}; {remedy}"));
    }
    if !real.is_file() && !real.is_dir() {
        return Err(format!("{} is neither a file nor a folder", real.display()));
    }
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| real.is_file())
    else {
        return Ok(real);
    };
    Ok(folder.canonicalize().map_err(unreadable)?.join(name))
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
fn unusable(path: &Path) -> String {
    let outside = "it leads to no plain file or folder inside the market's folder";
    match path.metadata() {
        Err(error) => format!("cannot read it: {error}; check the path, and any link in it"),
        Ok(_) => format!("{outside}; replace it with a copy"),
    }
}
