//! Commands waiting for a writer, and how they are formed into batches.

use super::writer::Queued;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::sleep;

const MAX_BATCH: usize = 128;
/// So that a batch that is stuck does not hold up its lane's other writer.
const GATHERING_LIMIT: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    Main,
    /// For everyone else while one token floods the main lane, whose batches are then large and slow.
    Passing,
}

/// The lane of each writer. While one of the main two waits for the disk, the other works.
pub const WRITERS: [Lane; 3] = [Lane::Main, Lane::Main, Lane::Passing];

#[derive(Default)]
pub(super) struct Lanes {
    queues: [Queue; 2],
    /// Each unanswered command of a flood has a clone.
    flood: Arc<()>,
}

impl Lanes {
    pub fn queue(&self, lane: Lane) -> &Queue {
        &self.queues[lane as usize]
    }

    pub fn choose(&self, is_of_flood: bool) -> Ticket {
        let passes = !is_of_flood && Arc::strong_count(&self.flood) > 1;
        Ticket {
            lane: if passes { Lane::Passing } else { Lane::Main },
            _flood: is_of_flood.then(|| self.flood.clone()),
        }
    }
}

/// To be kept until the command is answered.
pub(super) struct Ticket {
    pub lane: Lane,
    _flood: Option<Arc<()>>,
}

pub(super) struct Queue {
    pub sender: mpsc::Sender<Queued>,
    receiver: Mutex<mpsc::Receiver<Queued>>,
    /// How many commands the writers are working on.
    in_flight: watch::Sender<usize>,
}

impl Default for Queue {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(1024);
        Queue { sender, receiver: Mutex::new(receiver), in_flight: Default::default() }
    }
}

impl Queue {
    /// Takes what is waiting, at once if no other batch of the lane is under way, so a lone request is never delayed. Otherwise
    /// it lets a batch as large as that one build up: most of a small transaction's cost is the same as a large one's.
    pub async fn gather(&self, jobs: &mut Vec<Queued>) -> InFlight<'_> {
        let mut receiver = self.receiver.lock().await;
        receiver.recv_many(jobs, MAX_BATCH).await;
        let mut in_flight = self.in_flight.subscribe();
        let mut patience = std::pin::pin!(sleep(GATHERING_LIMIT));
        while jobs.len() < MAX_BATCH.min(*in_flight.borrow_and_update()) {
            let room = MAX_BATCH - jobs.len();
            tokio::select! {
                biased;
                _ = receiver.recv_many(jobs, room) => {}
                _ = in_flight.changed() => {}
                () = &mut patience => break,
            }
        }
        self.in_flight.send_modify(|count| *count += jobs.len());
        InFlight(self, jobs.len())
    }
}

pub(super) struct InFlight<'a>(&'a Queue, usize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.send_modify(|count| *count -= self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_pass_a_flood_for_as_long_as_it_lasts() {
        let lanes = Lanes::default();
        let early = lanes.choose(false);
        let flood = [lanes.choose(true), lanes.choose(true)];
        assert_eq!([early.lane, flood[1].lane, lanes.choose(false).lane], [Lane::Main, Lane::Main, Lane::Passing]);
        drop(flood);
        assert_eq!(lanes.choose(false).lane, Lane::Main);
    }
}
