//! Cursors: a sort key, made opaque.

use crate::api::requests::Paging;
use crate::api::views::Page;
use crate::domain::refusal::{Refusal, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) fn encode(key: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(key).expect("sort keys are plain values"))
}

pub(super) fn decode<K: DeserializeOwned>(cursor: Option<&String>) -> Result<Option<K>> {
    let key = |cursor: &String| serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
    cursor.map(|cursor| key(cursor).ok_or_else(bad_cursor)).transpose()
}

pub(super) fn bad_cursor() -> Refusal {
    Refusal::invalid("The cursor is not one that this list gave. Send a `next_cursor` back unchanged, or leave it out.")
}

/// `items` should hold one more than the page if there are more.
pub(super) fn page<T, K: Serialize>(mut items: Vec<T>, paging: &Paging, key: impl Fn(&T) -> K) -> Page<T> {
    let has_more = items.len() > paging.size() as usize;
    items.truncate(paging.size() as usize);
    Page { next_cursor: items.last().filter(|_| has_more).map(|last| encode(&key(last))), items }
}

/// Pages a collection that is small enough to sort whole.
pub(super) fn page_of_all<T, K>(mut all: Vec<T>, paging: &Paging, key: impl Fn(&T) -> K) -> Result<Page<T>>
where
    K: Ord + Serialize + DeserializeOwned,
{
    let after: Option<K> = decode(paging.cursor.as_ref())?;
    all.retain(|item| after.as_ref().is_none_or(|after| key(item) > *after));
    all.sort_by_cached_key(&key);
    Ok(page(all, paging, key))
}

/// Pages keys that come in order.
pub(super) fn page_of_keys<'a, K>(keys: impl Iterator<Item = &'a K>, paging: &Paging) -> Result<Page<&'a K>>
where
    K: Ord + Serialize + DeserializeOwned,
{
    let after: Option<K> = decode(paging.cursor.as_ref())?;
    let rest = keys.skip_while(|key| Some(*key) <= after.as_ref());
    Ok(page(rest.take(paging.size() as usize + 1).collect(), paging, |key| *key))
}
