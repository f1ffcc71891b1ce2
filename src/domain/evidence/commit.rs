//! How a commit is named.

use super::COMMIT;

const SHORTEST_HASH: usize = 7;

/// The hash that ends `reference`, in lower case. `fix-deadbeef` is a branch, so it has none.
pub fn hash_in(reference: &str) -> Option<String> {
    let tail = reference.trim().rsplit(['@', '/', ':', '#', '=', ' ']).next()?;
    let is_hash = (SHORTEST_HASH..=64).contains(&tail.len()) && tail.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| tail.to_ascii_lowercase())
}

pub fn commit_of(artifact_type: Option<&str>, reference: &str) -> Option<String> {
    artifact_type.filter(|kind| kind.eq_ignore_ascii_case(COMMIT)).and_then(|_| hash_in(reference))
}

pub fn same_commit(a: &str, b: &str) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// What every spelling of one commit shares.
pub fn commit_prefix(hash: &str) -> &str {
    &hash[..SHORTEST_HASH]
}
