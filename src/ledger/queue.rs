//! Commands waiting for a writer, and how they are formed into batches.

use super::writer::Queued;
use std::time::Duration;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::sleep;

const MAX_BATCH: usize = 128;
/// So that a batch that is stuck holds up no other.
const GATHERING_LIMIT: Duration = Duration::from_millis(5);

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
    /// Takes what is waiting, at once if no other batch is under way, so a lone request is never delayed. Otherwise it lets
    /// a batch as large as that one build up: most of a small transaction's cost is the same as a large one's.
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
