//! An upload as UTF-8, with the size limit, the digest and a few bytes of lookahead.

use super::MAX_REPORT_BYTES;
use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::events::Event;
use sha2::{Digest, Sha256};
use std::io::{self, BufRead, Cursor, Read};

pub struct Metered<R> {
    file: R,
    bytes: u64,
    digest: Sha256,
}

impl<R> Metered<R> {
    pub fn new(file: R) -> Self {
        Metered { file, bytes: 0, digest: Sha256::new() }
    }

    pub fn is_over_limit(&self) -> bool {
        self.bytes > MAX_REPORT_BYTES
    }

    pub fn sha256(self) -> [u8; 32] {
        self.digest.finalize().into()
    }
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.bytes += count as u64;
        self.digest.update(&buffer[..count]);
        if self.is_over_limit() { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(count) }
    }
}

pub struct Source<'a> {
    text: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// How much more may be read through `BufRead`, which bounds what a parser can gather in one piece.
    pub allowance: usize,
}

impl<'a> Source<'a> {
    pub fn open(mut file: impl Read + 'a) -> io::Result<Self> {
        let mut head = Vec::new();
        file.by_ref().take(256).read_to_end(&mut head)?;
        let declared = match quick_xml::Reader::from_reader(&head[..]).read_event() {
            // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
            Ok(Event::Decl(declaration)) => declaration.encoder().map(|encoding| encoding.output_encoding()),
            _ => None,
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(declared.or(Some(encoding_rs::UTF_8))).bom_override(true);
        let text = decoder.build_with_buffer(Cursor::new(head).chain(file), vec![0; 64 * 1024])?;
        Ok(Source { text: Box::new(text), buffer: vec![0; 128 * 1024], unread: 0..0, allowance: usize::MAX })
    }

    /// At least `wanted` bytes, unless the file ends first.
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.unread.len() < wanted {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            match self.text.read(&mut self.buffer[self.unread.end..])? {
                0 => break,
                count => self.unread.end += count,
            }
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    /// Skips the blank lines that open the file, and looks at what follows them.
    pub fn first_visible_byte(&mut self) -> io::Result<Option<u8>> {
        loop {
            let ahead = self.peek(256)?;
            match ahead.iter().position(|byte| !byte.is_ascii_whitespace()) {
                Some(at) => return Ok(Some(ahead[at])),
                None if ahead.is_empty() => return Ok(None),
                None => self.unread.start = self.unread.end,
            }
        }
    }

    /// Puts the first `keep` bytes of the next line in `line`. It ends at LF, CR or both. False after the last.
    pub fn next_line(&mut self, line: &mut Vec<u8>, keep: usize) -> io::Result<bool> {
        line.clear();
        loop {
            let ahead = self.peek(1)?;
            if ahead.is_empty() {
                return Ok(!line.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', ahead);
            let passed = end.unwrap_or(ahead.len());
            line.extend(&ahead[..passed.min(keep - line.len())]);
            self.unread.start += passed;
            if end.is_some() {
                self.unread.start += if self.peek(2)?.starts_with(b"\r\n") { 2 } else { 1 };
                return Ok(true);
            }
        }
    }

    /// Moves up to `marker`, keeping in `kept` the first of what it passes, until that holds `keep` bytes.
    /// False if the file ends first.
    pub fn skip_to(&mut self, marker: &[u8], kept: &mut Vec<u8>, keep: usize) -> io::Result<bool> {
        loop {
            let ahead = self.peek(marker.len())?;
            let found =
                if let [byte] = marker { memchr::memchr(*byte, ahead) } else { memchr::memmem::find(ahead, marker) };
            let ended = ahead.len() < marker.len();
            let passed = found.unwrap_or(if ended { ahead.len() } else { ahead.len() + 1 - marker.len() });
            kept.extend(&ahead[..passed.min(keep.saturating_sub(kept.len()))]);
            self.unread.start += passed;
            if found.is_some() || ended {
                return Ok(found.is_some());
            }
        }
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Source<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.allowance == 0 {
            return Err(io::Error::other("one tag is over the limit of 4 MiB"));
        }
        self.peek(1)
    }

    fn consume(&mut self, count: usize) {
        self.unread.start += count;
        self.allowance = self.allowance.saturating_sub(count);
    }
}
