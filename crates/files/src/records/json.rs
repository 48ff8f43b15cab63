//! JSON Lines, or one JSON array. A record may span lines.

use serde_json::Value;

use super::{MAX_RECORD_BYTES, Sink, Window, too_long};
use crate::error::{Error, Result};

pub(super) fn read(mut window: Window, each: Sink<Value>) -> Result<()> {
    let mut is_in_array = window.skip(|byte| byte.is_ascii_whitespace())? == Some(b'[');
    window.advance(is_in_array.into());
    loop {
        let next = window.skip(|byte| byte.is_ascii_whitespace() || is_in_array && byte == b',')?;
        let (path, line, bytes) = (window.path, window.line, window.bytes());
        if is_in_array && next == Some(b']') {
            window.advance(1);
            is_in_array = false;
            continue;
        }
        let allowed = &bytes[..bytes.len().min(MAX_RECORD_BYTES)];
        let mut values = serde_json::Deserializer::from_slice(allowed).into_iter::<Value>();
        let cause = match values.next() {
            None if is_in_array => "the list is not closed".to_owned(),
            None => return Ok(()),
            Some(Ok(value)) => {
                window.advance(values.byte_offset());
                each(line, value)?;
                continue;
            }
            Some(Err(error)) if error.is_eof() && allowed.len() < bytes.len() => {
                return Err(too_long(path, line));
            }
            Some(Err(error)) if error.is_eof() && !window.is_last => {
                window.widen()?;
                continue;
            }
            Some(Err(error)) => error.to_string(),
        };
        // The parser counts lines from the start of this record, so its position is cut off.
        let message = match cause.split(" at line ").next().unwrap_or_default() {
            "recursion limit exceeded" => {
                "this record is nested 128 deep or more; flatten it".into()
            }
            "invalid unicode code point" => return Err(crate::text::not_text(path, line)),
            cause => {
                format!(
                    "this record is not valid JSON ({cause}); write one JSON object on each line"
                )
            }
        };
        return Err(Error::at(path, Some(line), message));
    }
}
