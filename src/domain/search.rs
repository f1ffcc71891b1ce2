//! Text as search terms. Chinese and Japanese have no spaces, so their characters and pairs of characters are the terms.

use super::record::Record;
use super::task::Task;
use rust_stemmers::{Algorithm, Stemmer};
use sha2::{Digest, Sha256};

/// Terms are stored as hashes, which index in a third of the space. Changing this needs a reindex.
fn hash(term: &str) -> i64 {
    i64::from_be_bytes(*Sha256::digest(term).first_chunk().expect("SHA-256 has 32 bytes"))
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
        || matches!(c, '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Full-width letters and digits, which Chinese keyboards type, become ordinary ones.
fn narrow(c: char) -> char {
    if ('\u{ff01}'..='\u{ff5e}').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
}

/// The terms that a task must have, all of them, to match these texts.
pub fn terms<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<i64> {
    let stemmer = Stemmer::create(Algorithm::English);
    let mut terms = Vec::new();
    for text in texts {
        let chars: Vec<char> = text.chars().map(narrow).flat_map(char::to_lowercase).collect();
        let class = |c: &char| (is_unspaced(*c), c.is_alphanumeric());
        for run in chars.chunk_by(|a, b| class(a) == class(b)) {
            match class(&run[0]) {
                (true, true) => {
                    terms.extend(run.windows(1).chain(run.windows(2)).map(|gram| hash(&String::from_iter(gram))))
                }
                (false, true) => terms.push(hash(&stemmer.stem(&String::from_iter(run)))),
                _ => {}
            }
        }
    }
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// A task is found by its goals, its live record, its answers and its result; not by messages.
pub fn terms_of(task: &Task, record: &Record) -> Vec<i64> {
    let entries = record.live().flat_map(|filed| filed.entry.texts().into_iter().flatten());
    let exchanges = record.exchanges.iter().flat_map(|exchange| exchange.answer.iter().chain([&exchange.question]));
    let result = task
        .result
        .iter()
        .flat_map(|result| result.artifacts.iter().map(|item| &item.reference).chain(&result.summary));
    let goals = [Some(&task.goal), task.current_hop_goal(), task.current_next_required()].into_iter().flatten();
    terms(goals.chain(entries).chain(exchanges).chain(result).map(String::as_str))
}
