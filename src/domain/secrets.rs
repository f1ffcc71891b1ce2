//! Masking credentials in text that the ledger captures, where nobody chose what it would hold.

use regex::Regex;
use std::borrow::Cow;
use std::sync::LazyLock;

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
