//! A task's entry digests, as bytes in two columns, so that adding to a long record seldom rewrites them all.

use super::changes::TaskChange;

/// `older_digests` holds a whole number of these.
const BLOCK: usize = 64;

pub(super) fn pack(digests: &[u64]) -> Vec<u8> {
    digests.iter().flat_map(|digest| digest.to_be_bytes()).collect()
}

pub(super) fn unpack(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect()
}

/// The older, and the newest.
pub(super) fn split(all: &[u64]) -> (&[u64], &[u64]) {
    all.split_at(all.len() / BLOCK * BLOCK)
}

/// The new `older_digests` and `newest_digests`. One that is as it was is `None`.
pub(super) fn columns(change: &TaskChange) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
    let events = || change.events.iter().map(|(event, _)| event);
    let Some(all) = change.digests.as_ref().filter(|_| events().any(|event| event.changes_entries())) else {
        return (None, None);
    };
    let (older, newest) = split(all);
    let older_differ = events().any(|event| !event.retired.is_empty())
        || events().map(|event| event.entries.len()).sum::<usize>() > newest.len();
    (older_differ.then(|| pack(older)), Some(pack(newest)))
}
