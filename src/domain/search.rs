//! Text as search terms. Chinese and Japanese have no spaces, so their characters and pairs of characters are the terms.

use super::record::Record;
use super::task::Task;
use rust_stemmers::{Algorithm, Stemmer};
use std::collections::HashMap;

pub const MAX_INDEXED_BYTES: usize = 4 << 20;
/// These bound a search's cost. Past them, every pair of characters must match.
const LONGEST_LOOSE_RUN: usize = 32;
const MOST_LOOSE_RUNS: usize = 8;

/// Terms are stored as hashes, which are smaller and quicker to compare. Changing this needs a reindex.
fn hash(term: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(term.as_bytes()) as i64
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

fn is_unspaced(c: char) -> bool {
    is_ideograph(c) || matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

/// Full-width letters and digits, which Chinese keyboards type, become ordinary ones.
fn narrow(c: char) -> char {
    if ('\u{ff01}'..='\u{ff5e}').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
}

/// What a task must have to match a search.
#[derive(Debug)]
pub struct Query {
    pub required: Vec<i64>,
    pub joints: Vec<Joints>,
}

/// The pairs in a run of unspaced characters. Some of them straddle two words, which a task may have apart.
#[derive(Debug)]
pub struct Joints {
    pub pairs: Vec<i64>,
    pub at_least: usize,
}

impl Query {
    pub fn of(text: &str) -> Query {
        let mut required = Tokenizer::default().terms([text]);
        let mut joints = Vec::new();
        let runs =
            text.split(|c: char| !(is_unspaced(c) && c.is_alphanumeric())).map(|run| Vec::from_iter(run.chars()));
        for run in runs.filter(|run| (3..=LONGEST_LOOSE_RUN).contains(&run.len())).take(MOST_LOOSE_RUNS) {
            let pairs: Vec<_> = run.windows(2).map(|pair| hash(&String::from_iter(pair))).collect();
            // A word is about two ideographs long, or four letters of Thai, kana or Hangul.
            let word_length = if run.iter().any(|c| is_ideograph(*c)) { 2 } else { 4 };
            required.retain(|term| !pairs.contains(term));
            joints.push(Joints { at_least: pairs.len() - pairs.len() / word_length, pairs });
        }
        Query { required, joints }
    }
}

/// Remembers the words that it has stemmed, since stemming costs more than all the rest.
pub struct Tokenizer {
    stemmer: Stemmer,
    stems: HashMap<i64, i64>,
}

impl Default for Tokenizer {
    fn default() -> Self {
        Tokenizer { stemmer: Stemmer::create(Algorithm::English), stems: HashMap::new() }
    }
}

impl Tokenizer {
    pub fn terms<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> Vec<i64> {
        let mut terms = Vec::with_capacity(256);
        let mut word = String::new();
        let mut before = None;
        for c in texts.into_iter().flat_map(|text| text.chars().chain([' '])).map(narrow) {
            if c.is_ascii_alphanumeric() {
                word.push(c.to_ascii_lowercase());
            } else if c.is_alphanumeric() && !is_unspaced(c) {
                word.extend(c.to_lowercase());
            } else if !word.is_empty() {
                terms.push(*self.stems.entry(hash(&word)).or_insert_with(|| hash(&self.stemmer.stem(&word))));
                word.clear();
            }
            let unspaced = Some(c).filter(|c| is_unspaced(*c) && c.is_alphanumeric());
            if let Some(c) = unspaced {
                terms.push(hash(c.encode_utf8(&mut [0; 4])));
                terms.extend(before.map(|before| hash(&String::from_iter([before, c]))));
            }
            before = unspaced;
        }
        terms.sort_unstable();
        terms.dedup();
        terms.shrink_to_fit();
        terms
    }
}

/// A task is found by its goals, its live record, its answers and its result; not by messages.
pub fn texts_of<'a>(task: &'a Task, record: &'a Record) -> impl Iterator<Item = &'a str> {
    let entries = record.live().flat_map(|filed| filed.entry.texts().into_iter().flatten());
    let exchanges = record.exchanges.iter().flat_map(|exchange| exchange.answer.iter().chain([&exchange.question]));
    let result = task
        .result
        .iter()
        .flat_map(|result| result.artifacts.iter().map(|item| &item.reference).chain(&result.summary));
    let goals = [Some(&task.goal), task.current_hop_goal(), task.current_next_required()].into_iter().flatten();
    let mut left = MAX_INDEXED_BYTES;
    let fits = move |text: &&str| left.checked_sub(text.len()).inspect(|rest| left = *rest).is_some();
    goals.chain(result).map(String::as_str).chain(entries).chain(exchanges.map(String::as_str)).take_while(fits)
}

/// Tells whether the terms must be made again, which most steps of a task do not need.
pub fn digest<'a>(texts: impl Iterator<Item = &'a str>) -> i64 {
    texts.fold(1, |digest, text| xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), digest)) as i64
}
