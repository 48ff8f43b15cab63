//! A stretch of a file that moves along it, so that a file of any size takes little memory.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result, line_at};
use crate::text::has_nul;

pub(super) struct Window<'a> {
    pub(super) path: &'a Path,
    source: Box<dyn Read + 'a>,
    bytes: Vec<u8>,
    start: usize,
    /// Whether the last byte that was read is a carriage return.
    follows_return: bool,
    /// On which it starts.
    pub(super) line: usize,
    /// Whether it reaches the end of the file.
    pub(super) is_last: bool,
}

impl<'a> Window<'a> {
    pub(super) fn new(path: &'a Path, source: Box<dyn Read + 'a>) -> Self {
        Self {
            path,
            source,
            bytes: Vec::new(),
            start: 0,
            follows_return: false,
            line: 1,
            is_last: false,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub(super) fn advance(&mut self, count: usize) {
        self.line += line_at(self.bytes(), count) - 1;
        self.start += count;
    }

    /// Doubles it, or adds a mebibyte if that is more. Every line end becomes `\n`.
    pub(super) fn widen(&mut self) -> Result<()> {
        self.bytes.drain(..std::mem::take(&mut self.start));
        let (wanted, mut more) = (self.bytes.len().max(1 << 20), Vec::new());
        let read = self.source.by_ref().take(wanted as u64).read_to_end(&mut more);
        self.is_last = read.map_err(|error| Error::io(self.path, "read", &error))? < wanted;
        if self.follows_return || more.contains(&b'\r') {
            more.retain_mut(|byte| {
                let is_second_half =
                    std::mem::replace(&mut self.follows_return, *byte == b'\r') && *byte == b'\n';
                *byte = if *byte == b'\r' { b'\n' } else { *byte };
                !is_second_half
            });
        }
        self.bytes.extend(&more);
        if more.contains(&0) {
            let before = self.bytes.iter().take_while(|&&byte| byte != 0).count();
            return Err(has_nul(self.path, self.line + line_at(&self.bytes, before) - 1));
        }
        Ok(())
    }

    /// Passes the bytes that are gaps, and gives the first that is not.
    pub(super) fn skip(&mut self, is_gap: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            self.advance(self.bytes().iter().take_while(|&&byte| is_gap(byte)).count());
            if self.is_last || !self.bytes().is_empty() {
                return Ok(self.bytes().first().copied());
            }
            self.widen()?;
        }
    }
}
