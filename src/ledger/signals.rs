//! How the parts of one replica wake each other. Signals are hints: whoever wakes reads the database.

use crate::domain::names::{RoleName, TaskId};
use crate::store::feed::Mark;
use crate::store::pulse::Pulse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, watch};

/// What an earlier run may have left in the outbox counts as this run's first batch, which readers must wait for too.
pub(super) const LEFT_BY_EARLIER_RUN: u64 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    Task(TaskId),
    Role(RoleName),
}

#[derive(Default)]
pub struct Signals {
    /// How many batches with events this replica has committed.
    pub committed: watch::Sender<u64>,
    /// How many of those the relay has published, and the feed's head as it then stood.
    pub relayed: watch::Sender<(u64, Mark)>,
    /// What the database has for the background to do, a few times a second.
    pub pulse: watch::Sender<Pulse>,
    /// A reader is waiting for the relay.
    pub hurry: Notify,
    pub deliveries_wanted: Notify,
    /// The feed position up to which every subscription's deliveries are queued.
    pub queued: watch::Sender<i64>,
    /// The feed position that search and statistics have reached.
    pub indexed: watch::Sender<i64>,
    pub index_wanted: Notify,
    topics: Mutex<HashMap<Topic, Arc<Channel>>>,
    /// The last of the `committed` batches with news for a role's inbox.
    latest_news: Mutex<HashMap<RoleName, u64>>,
}

#[derive(Default)]
pub(super) struct Channel {
    signal: watch::Sender<()>,
    pub line: Arc<tokio::sync::Mutex<()>>,
}

pub(super) struct Listener<'a> {
    pub signal: watch::Receiver<()>,
    pub channel: Arc<Channel>,
    topic: Topic,
    signals: &'a Signals,
}

impl Signals {
    /// Listen first and read second, or a change in between is missed.
    pub(super) fn listen(&self, topic: Topic) -> Listener<'_> {
        let mut topics = self.topics.lock().unwrap();
        let channel = topics.entry(topic.clone()).or_default().clone();
        Listener { signal: channel.signal.subscribe(), channel, topic, signals: self }
    }

    pub(super) fn note_commit<'a>(&self, news_for: impl IntoIterator<Item = &'a RoleName>) {
        let mut latest_news = self.latest_news.lock().unwrap();
        self.committed.send_modify(|count| {
            *count += 1;
            latest_news.extend(news_for.into_iter().map(|role| (role.clone(), *count)));
        });
    }

    /// Returns once everything that this replica has committed is in the feed, so that a caller reads its own writes.
    pub async fn published(&self) -> Mark {
        let committed = *self.committed.borrow();
        self.relayed_up_to(committed).await
    }

    /// The same for what is news to one role, which then does not wait for others' writes.
    pub async fn published_for(&self, role: &RoleName) -> Mark {
        let latest = self.latest_news.lock().unwrap().get(role).copied();
        self.relayed_up_to(latest.unwrap_or(LEFT_BY_EARLIER_RUN)).await
    }

    async fn relayed_up_to(&self, committed: u64) -> Mark {
        let mut relayed = self.relayed.subscribe();
        if relayed.borrow().0 < committed {
            self.hurry.notify_one();
        }
        relayed.wait_for(|(count, _)| *count >= committed).await.expect("the sender is ours").1
    }

    /// The same for search and statistics, but only for as long as `patience`.
    pub async fn index_is_current(&self, patience: Duration) {
        self.catch_up(&self.indexed, &self.index_wanted, patience).await
    }

    pub fn hurry_index(&self) {
        if *self.indexed.borrow() < self.relayed.borrow().1.position {
            self.index_wanted.notify_one();
        }
    }

    pub async fn deliveries_are_queued(&self, patience: Duration) {
        self.catch_up(&self.queued, &self.deliveries_wanted, patience).await
    }

    async fn catch_up(&self, follower: &watch::Sender<i64>, wanted: &Notify, patience: Duration) {
        let head = self.published().await.position;
        let mut reached = follower.subscribe();
        if *reached.borrow() < head {
            wanted.notify_one();
            let _ = tokio::time::timeout(patience, reached.wait_for(|position| *position >= head)).await;
        }
    }

    /// Waits for a pulse that is yet to be taken.
    pub async fn next_pulse_with(&self, has_work: impl Fn(&Pulse) -> bool) {
        let mut pulses = self.pulse.subscribe();
        while pulses.changed().await.is_ok() && !has_work(&pulses.borrow()) {}
    }

    pub fn has_listeners(&self) -> bool {
        !self.topics.lock().unwrap().is_empty()
    }

    pub fn wake_all(&self) {
        self.topics.lock().unwrap().values().for_each(|channel| channel.signal.send_replace(()));
    }

    pub(super) fn listener_count(&self) -> usize {
        self.topics.lock().unwrap().values().map(|channel| channel.signal.receiver_count()).sum()
    }

    pub fn wake(&self, woken: impl IntoIterator<Item = Topic>) {
        let topics = self.topics.lock().unwrap();
        woken.into_iter().filter_map(|topic| topics.get(&topic)).for_each(|channel| channel.signal.send_replace(()));
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let mut topics = self.signals.topics.lock().unwrap();
        // Let go of the channel under the lock, so that of two listeners leaving together one sees that it is the last.
        if Arc::strong_count(&std::mem::take(&mut self.channel)) == 2 {
            topics.remove(&self.topic);
        }
    }
}
