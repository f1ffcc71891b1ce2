//! Masking credentials: the ledger's own wherever they are pasted, and well-known shapes in text that it captures, where
//! nobody chose what it would hold.

use super::team::Team;
use regex::Regex;
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::sync::LazyLock;

pub const TOKEN_PREFIX: &str = "tl_";
const TOKEN_BYTES: usize = 46;
const MASK: &str = "[masked]";

/// Knows the tokens that would let someone in. Anything else of their shape is left as it is.
pub struct OwnTokens<'a> {
    pub admin_token: &'a str,
    pub team: &'a Team,
}

impl OwnTokens<'_> {
    /// A quick look, which needs no team.
    pub fn may_be_in(text: &str, admin_token: &str) -> bool {
        text.contains(admin_token) || (text.len() >= TOKEN_BYTES && text.contains(TOKEN_PREFIX))
    }

    /// The most bytes that a token can take in a file.
    pub fn longest(&self) -> usize {
        TOKEN_BYTES.max(self.admin_token.len())
    }

    fn found_in(&self, bytes: &[u8]) -> std::collections::HashSet<Vec<u8>> {
        let shaped = memchr::memmem::find_iter(bytes, TOKEN_PREFIX).filter_map(|at| bytes.get(at..at + TOKEN_BYTES));
        let real = shaped.filter(|token| self.team.token_ids.contains_key(Sha256::digest(token).as_slice()));
        real.chain([self.admin_token.as_bytes()]).map(Into::into).collect()
    }

    pub fn mask(&self, text: &mut String) {
        for token in self.found_in(text.as_bytes()) {
            *text = text.replace(&*String::from_utf8_lossy(&token), MASK);
        }
    }

    /// The length stays the same, so that offsets in the file still hold.
    pub fn mask_file(&self, bytes: &mut [u8]) {
        for token in self.found_in(bytes) {
            let mask = format!("{MASK:x<0$}", token.len());
            for place in Vec::from_iter(memchr::memmem::find_iter(bytes, &token)) {
                bytes[place..][..token.len()].copy_from_slice(mask.as_bytes());
            }
        }
    }
}

/// Each keeps its first group, and masks the rest.
const SHAPES: [&str; 7] = [
    r"()tl_[A-Za-z0-9_-]{20,}",
    r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"()(?-u:\b)(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|sk-|[sr]k_(?:live|test)_|whsec_|npm_|pypi-|hf_|AIza|ya29\.)[A-Za-z0-9_./+-]{16,}",
    r"()(?-u:\b)(?:(?:AKIA|ASIA)[A-Z0-9]{16}|eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_.-]+)",
    r"(://[^/:@ \t\n]*:)[^/@ \t\n]+(?<after>@)",
    r"((?i-u:\b(?:bearer|basic)) +)[A-Za-z0-9_.~+/=-]{16,}",
    // A variable or a setting with a telling name, as in `API_KEY=…` or `'DB_PASSWORD': '…'`.
    r#"((?:(?i-u:secret|password|passwd|api_?key|access_?key|private_?key|credentials?)[A-Za-z_]*|TOKEN|(?i-u:[_-]token))\\?["']? *(?:=>|[:=]) *(?:\\?["'])?)[^ \t\r\n"'\\,;=<({\[]{4,}"#,
];

pub fn masked(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; SHAPES.len()]> =
        LazyLock::new(|| SHAPES.map(|shape| Regex::new(shape).expect("the shapes are valid")));
    let mut text = text.to_owned();
    for pattern in PATTERNS.iter() {
        if let Cow::Owned(changed) = pattern.replace_all(&text, "${1}[masked]${after}") {
            text = changed;
        }
    }
    text
}
