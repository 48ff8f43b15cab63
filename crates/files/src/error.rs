//! The one error of this crate.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// A result whose error names a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in which file or argument, and on which line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}{}: {message}", .line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct Error {
    place: String,
    line: Option<usize>,
    message: String,
    is_input: bool,
}

impl Error {
    /// Bad input in `path`. Lines count from 1, and `message` should say what to change.
    pub fn at(path: impl AsRef<Path>, line: Option<usize>, message: impl Display) -> Self {
        let place = path.as_ref().display().to_string();
        Self { place, line, message: message.to_string(), is_input: true }
    }

    /// A failure to `action` (such as "read" or "write") `path`. A wrong path or damaged content
    /// counts as bad input; a full disk or a failing device does not.
    pub fn io(path: impl AsRef<Path>, action: &str, error: &io::Error) -> Self {
        use io::ErrorKind as Kind;
        let remedy = match error.kind() {
            Kind::NotFound | Kind::NotADirectory | Kind::InvalidFilename => "; check the path",
            Kind::IsADirectory => "; name a file, not a folder",
            Kind::AlreadyExists => "; choose another path",
            Kind::PermissionDenied => "; check its permissions",
            Kind::InvalidData | Kind::InvalidInput | Kind::UnexpectedEof => {
                "; the file is damaged, or is not what its extension says"
            }
            _ => "",
        };
        let message = format!("cannot {action} it: {error}{remedy}");
        Self { is_input: !remedy.is_empty(), ..Self::at(path, None, message) }
    }

    /// Whether the user's input is at fault, as opposed to the machine.
    pub fn is_input(&self) -> bool {
        self.is_input
    }

    /// The line at fault, counted from 1, if one is.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(crate) fn line_at(text: impl AsRef<[u8]>, offset: usize) -> usize {
    1 + text.as_ref().iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// `text` as one line of at most `most` characters, which is safe to print.
pub fn one_line(text: &str, most: usize) -> String {
    let shown = text.trim().chars().take(most).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.trim().chars().nth(most).map(|_| '…')).collect()
}

/// `text` in backticks, cut to a length that suits a message.
pub(crate) fn excerpt(text: &str) -> String {
    format!("`{}`", one_line(text, 60))
}
