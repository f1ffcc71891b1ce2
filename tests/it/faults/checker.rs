//! Judges a run from what was observed. It uses none of the ledger's code, and has its own table of legal steps.

use super::describe;
use std::collections::{BTreeMap, HashMap, HashSet};

/// A write that a client was told had succeeded.
#[derive(Debug, Clone)]
pub struct Acknowledged {
    pub task: String,
    pub seq: u64,
    pub kind: &'static str,
    /// The unique text that it carried, if any.
    pub mark: String,
}

#[derive(Debug, Clone, Default, sqlx::FromRow)]
pub struct Stored {
    pub task: String,
    #[sqlx(try_from = "i32")]
    pub seq: u64,
    pub version: i32,
    pub kind: String,
    pub state: String,
    pub micros: i64,
    /// Its goal, message, flag or locked resource.
    pub mark: String,
    pub fence: Option<i64>,
}

#[derive(Clone)]
pub struct Observed {
    pub acknowledged: Vec<Acknowledged>,
    /// By task, then seq.
    pub events: Vec<Stored>,
    pub feed: Vec<(String, u64)>,
    /// Each call's task, seq and webhook-id, and whether it was answered with success.
    pub webhooks: Vec<(String, u64, String, bool)>,
}

const STEPS: [(&str, &str, &str); 9] = [
    ("IN_PROGRESS", "result_held", "AWAITING_CI"),
    ("AWAITING_CI", "result_submitted", "READY_FOR_RETEST"),
    ("", "created", "OPEN"),
    ("OPEN", "offered", "OFFERED"),
    ("OFFERED", "accepted", "ACCEPTED"),
    ("ACCEPTED", "started", "IN_PROGRESS"),
    ("IN_PROGRESS", "result_submitted", "READY_FOR_RETEST"),
    ("READY_FOR_RETEST", "retest_failed", "IN_PROGRESS"),
    ("READY_FOR_RETEST", "retest_passed", "CLOSED"),
];

pub fn check(observed: &Observed) -> Vec<String> {
    let histories: BTreeMap<&str, &[Stored]> =
        observed.events.chunk_by(|a, b| a.task == b.task).map(|events| (events[0].task.as_str(), events)).collect();
    let per_task = histories.values().flat_map(|events| [legal(events), timers_fire_once(events)]).flatten();
    [
        exactly_once(observed, &histories),
        per_task.collect(),
        feed_is_whole(observed, &histories),
        delivered(observed),
        locks_exclude(&histories),
    ]
    .concat()
}

fn exactly_once(observed: &Observed, histories: &BTreeMap<&str, &[Stored]>) -> Vec<String> {
    let mut copies: HashMap<&str, usize> = HashMap::new();
    observed
        .events
        .iter()
        .filter(|event| matches!(event.kind.as_str(), "created" | "message"))
        .for_each(|event| *copies.entry(&event.mark).or_default() += 1);
    let fault = |write: &Acknowledged| {
        let event =
            histories.get(write.task.as_str()).and_then(|events| events.iter().find(|event| event.seq == write.seq));
        match copies.get(write.mark.as_str()) {
            _ if !event.is_some_and(|event| {
                event.kind == write.kind && (write.mark.is_empty() || event.mark == write.mark)
            }) =>
            {
                Some("is lost".to_owned())
            }
            Some(copies @ 2..) => Some(format!("is stored {copies} times")),
            _ => None,
        }
    };
    observed
        .acknowledged
        .iter()
        .filter_map(|write| Some(format!("{} ({}) {}", describe(&write.task, write.seq), write.kind, fault(write)?)))
        .collect()
}

fn legal(events: &[Stored]) -> Option<String> {
    let mut state = "";
    let mut version = 0;
    events.iter().zip(1..).find_map(|(event, seq)| {
        let is_step = STEPS.contains(&(state, &event.kind, &event.state));
        let is_aside = matches!(
            event.kind.as_str(),
            "message" | "recorded" | "redacted" | "locked" | "unlocked" | "attention_raised"
        ) && event.state == state
            && state != "CLOSED";
        state = &event.state;
        version += i32::from(is_step);
        (!(is_step || is_aside) || event.seq != seq || event.version != version)
            .then(|| format!("{} is not a legal step", describe(&event.task, event.seq)))
    })
}

/// The workload leaves one offer a task unanswered, and only to a role whose timer is short.
fn timers_fire_once(events: &[Stored]) -> Option<String> {
    let fired = events.iter().filter(|event| event.kind == "attention_raised").count();
    let owed = usize::from(events.last()?.state == "OFFERED");
    (fired != owed).then(|| format!("{}: its timer fired {fired} times", events[0].task))
}

fn feed_is_whole(observed: &Observed, histories: &BTreeMap<&str, &[Stored]>) -> Vec<String> {
    let mut heard: HashMap<&str, Vec<u64>> = HashMap::new();
    observed.feed.iter().for_each(|(task, seq)| heard.entry(task).or_default().push(*seq));
    let mut faults: Vec<_> = (histories.iter())
        .filter_map(|(task, events)| {
            let seqs = heard.remove(task).unwrap_or_default();
            (!seqs.iter().eq(events.iter().map(|event| &event.seq)))
                .then(|| format!("{task}: the feed has {seqs:?} of {} events", events.len()))
        })
        .collect();
    faults.extend(heard.keys().map(|task| format!("{task}: the feed has a task that is not stored")));
    faults
}

/// For a subscription that wants only the tasks' ends.
pub fn hears_each_close(observed: &Observed, calls: &[(String, u64, String, bool)]) -> Option<String> {
    let closes = observed.events.iter().filter(|event| event.kind == "retest_passed");
    let owed: HashSet<_> = closes.map(|event| (&event.task, event.seq)).collect();
    let heard: HashSet<_> = calls.iter().map(|(task, seq, ..)| (task, *seq)).collect();
    (heard != owed).then(|| format!("{} tasks closed, and {} events were told as that", owed.len(), heard.len()))
}

fn delivered(observed: &Observed) -> Vec<String> {
    let (mut calls, mut meanings): (HashMap<_, (&str, bool)>, HashMap<&str, _>) = Default::default();
    let mut faults = Vec::new();
    for (task, seq, id, succeeded) in &observed.webhooks {
        let (first_id, ever_succeeded) = calls.entry((task.as_str(), *seq)).or_insert((id, false));
        *ever_succeeded |= succeeded;
        if first_id != id || *meanings.entry(id).or_insert((task, seq)) != (task, seq) {
            faults.push(format!("{} does not have one webhook-id of its own", describe(task, *seq)));
        }
    }
    let undelivered = observed
        .events
        .iter()
        .filter(|event| !calls.get(&(event.task.as_str(), event.seq)).is_some_and(|(_, succeeded)| *succeeded));
    faults.extend(undelivered.map(|event| format!("{} was never delivered", describe(&event.task, event.seq))));
    faults
}

fn locks_exclude(histories: &BTreeMap<&str, &[Stored]>) -> Vec<String> {
    let mut holds = Vec::new();
    for events in histories.values() {
        for (at, taken) in events.iter().enumerate().filter(|(_, event)| event.kind == "locked") {
            let freed = events[at..].iter().find(|event| event.kind == "unlocked" || event.state == "CLOSED");
            holds.push((
                &taken.mark,
                taken.fence,
                taken.micros,
                freed.map_or(i64::MAX, |event| event.micros),
                &taken.task,
            ));
        }
    }
    holds.sort();
    let overlapping =
        holds.windows(2).filter(|pair| pair[0].0 == pair[1].0 && (pair[0].1 == pair[1].1 || pair[0].3 > pair[1].2));
    overlapping
        .map(|pair| format!("{} had two holders: {} and {}", pair[0].0, pair[0].4, pair[1].4))
        .collect::<HashSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn each_rule_catches_its_own_violation() {
    let story = [
        ("created", "OPEN", 1),
        ("offered", "OFFERED", 2),
        ("accepted", "ACCEPTED", 3),
        ("locked", "ACCEPTED", 3),
        ("unlocked", "ACCEPTED", 3),
    ];
    let history = |(task, start): (&str, i64)| {
        let event = |((kind, state, version), seq): ((&str, &str, i32), u64)| {
            let mark = if kind == "locked" { "schema" } else { task }.into();
            Stored {
                task: task.into(),
                seq,
                version,
                kind: kind.into(),
                state: state.into(),
                micros: start + seq as i64,
                mark,
                fence: Some(start),
            }
        };
        story.into_iter().zip(1..).map(event).collect::<Vec<_>>()
    };
    let events = [("a", 0), ("b", 10)].map(history).concat();
    let sound = Observed {
        acknowledged: vec![Acknowledged { task: "a".into(), seq: 3, kind: "accepted", mark: String::new() }],
        feed: events.iter().map(|event| (event.task.clone(), event.seq)).collect(),
        webhooks: events
            .iter()
            .map(|event| (event.task.clone(), event.seq, describe(&event.task, event.seq), true))
            .collect(),
        events,
    };
    assert_eq!(check(&sound), [""; 0]);
    type Plant = fn(&mut Observed);
    let plants: [(Plant, &str); 6] = [
        (|observed| observed.acknowledged[0].seq = 9, "is lost"),
        (|observed| observed.events[2].state = "CLOSED".into(), "not a legal step"),
        (|observed| observed.events[4].kind = "attention_raised".into(), "fired 1 times"),
        (|observed| observed.feed.swap(1, 2), "the feed has"),
        (|observed| observed.webhooks.push(("a".into(), 1, "another".into(), true)), "one webhook-id"),
        (|observed| observed.events[4].micros = 15, "two holders"),
    ];
    for (plant, words) in plants {
        let mut observed = sound.clone();
        plant(&mut observed);
        assert!(check(&observed).join("\n").contains(words), "{words}");
    }
}
