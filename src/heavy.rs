//! Work that is too large for the threads that all requests share. It waits its turn, since only so much fits in memory,
//! and then moves to a thread of its own that gives way to the others.
//!
//! Whatever is about to load something large calls [`check`]. If that fails, the work is tried again inside [`aside`].

use std::cell::Cell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};
use std::task::Poll;
use std::time::Duration;
use tokio::sync::{OwnedMutexGuard, oneshot, watch};

/// About a millisecond's parsing.
const LIGHT_KIB: u32 = 256;
/// Room for the largest task and one smaller, or for four smaller.
const ROOM_KIB: u32 = 48 * 1024;
const LEAST_SHARE_KIB: u32 = ROOM_KIB / 4;
const LARGEST_SHARE_KIB: u32 = ROOM_KIB - LEAST_SHARE_KIB;
const PATIENCE: Duration = Duration::from_secs(20);

/// Whoever fits goes ahead, so that one who waits for much holds up nobody who needs less.
static FREE_KIB: LazyLock<watch::Sender<u32>> = LazyLock::new(|| watch::Sender::new(ROOM_KIB));
/// Each caller has one place in the line for the room, so that its twentieth request comes after another's first.
static PLACES: LazyLock<Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>> = LazyLock::new(Mutex::default);

thread_local! {
    static IS_ASIDE: Cell<bool> = const { Cell::new(false) };
}

tokio::task_local! {
    static TURN: Arc<Mutex<Option<Turn>>>;
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("{kib} KiB is too much for a shared thread")]
pub struct TooHeavy {
    pub kib: u32,
}

/// The turn did not come in time.
pub struct Crowded;

pub struct Turn {
    share_kib: u32,
    _place: OwnedMutexGuard<()>,
}

impl Turn {
    async fn take(caller: &str, kib: u32) -> Turn {
        let place = {
            let mut places = PLACES.lock().unwrap();
            places.retain(|_, place| place.strong_count() > 0);
            let place = places.get(caller).and_then(Weak::upgrade).unwrap_or_default();
            places.insert(caller.into(), Arc::downgrade(&place));
            place
        };
        let _place = place.lock_owned().await;
        let share_kib = kib.clamp(LEAST_SHARE_KIB, LARGEST_SHARE_KIB);
        let mut freed = FREE_KIB.subscribe();
        while !change_room(|free| free.checked_sub(share_kib)) {
            let _ = freed.changed().await;
        }
        Turn { share_kib, _place }
    }

    /// What must be kept for as long as a reply of this size is in memory.
    pub fn for_reply(mut self, bytes: u64) -> Option<Turn> {
        let kib = u32::try_from(bytes / 1024).unwrap_or(u32::MAX);
        self.shrink_to(kib);
        (kib > LIGHT_KIB).then_some(self)
    }

    fn shrink_to(&mut self, kib: u32) {
        let spare = self.share_kib.saturating_sub(kib);
        self.share_kib -= spare;
        change_room(|free| Some(free + spare));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// False if `change` gives `None`. The allocator keeps what is freed for a while, which speeds small requests up and would
/// double a large one's peak, so it does that only while the room is empty.
fn change_room(change: impl FnOnce(u32) -> Option<u32>) -> bool {
    use mimalloc::sys::mi_option_purge_delay as DELAY;
    static USUAL_DELAY: OnceLock<std::ffi::c_long> = OnceLock::new();
    let usual_delay = *USUAL_DELAY.get_or_init(|| mimalloc::option_get(DELAY));
    FREE_KIB.send_if_modified(|free| {
        let Some(changed) = change(*free) else { return false };
        *free = changed;
        mimalloc::option_set(DELAY, if changed == ROOM_KIB { usual_delay } else { 0 });
        true
    })
}

pub fn is_aside() -> bool {
    IS_ASIDE.get()
}

pub fn check(kib: u32) -> Result<(), TooHeavy> {
    if kib <= LIGHT_KIB || is_aside() { Ok(()) } else { Err(TooHeavy { kib }) }
}

/// Runs `work` in the caller's turn. Inside [`movable`], all that follows it stays aside too.
pub async fn aside<T: Send + 'static>(
    caller: &str,
    kib: u32,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Crowded> {
    if is_aside() {
        return Ok(work.await);
    }
    let turn = tokio::time::timeout(PATIENCE, Turn::take(caller, kib)).await.map_err(|_| Crowded)?;
    let moving = async {
        TURN.with(|held| *held.lock().unwrap() = Some(turn));
        tokio::task::yield_now().await;
        work.await
    };
    Ok(if TURN.try_with(|_| ()).is_ok() { moving.await } else { movable(moving).await.0 })
}

/// For a request that goes on to wait.
pub fn give_back_turn() {
    let _ = TURN.try_with(|held| held.lock().unwrap().take());
}

/// Runs `work` here, but on a thread of its own while it has a turn. Also gives the turn that it ends with.
pub async fn movable<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> (T, Option<Turn>) {
    let turn = Arc::new(Mutex::new(None));
    let mut work = Box::pin(TURN.scope(turn.clone(), work));
    loop {
        let mut outcome = until_it_must_move(work.as_mut(), &turn).await;
        if outcome.is_none() {
            let turn = turn.clone();
            (outcome, work) =
                on_own_thread(async move { (until_it_must_move(work.as_mut(), &turn).await, work) }).await;
        }
        if let Some(outcome) = outcome {
            return (outcome, turn.lock().unwrap().take());
        }
    }
}

async fn until_it_must_move<F: Future>(mut work: Pin<&mut F>, turn: &Mutex<Option<Turn>>) -> Option<F::Output> {
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Pending if turn.lock().unwrap().is_some() != is_aside() => Poll::Ready(None),
        polled => polled.map(Some),
    })
    .await
}

/// With no turn, so only for work that bounds itself. It is dropped if this is.
pub async fn on_own_thread<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Handle::current();
    let (mut done, outcome) = oneshot::channel();
    let work = Box::pin(work);
    detach(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                () = done.closed() => {}
                outcome = work => drop(done.send(outcome)),
            }
        });
    });
    outcome.await.expect("heavy work does not panic")
}

/// Starts work that may block, on a thread that gives way to the others.
pub fn detach<T>(work: impl FnOnce() -> T + Send + 'static) {
    std::thread::spawn(move || {
        IS_ASIDE.set(true);
        // Elsewhere this would slow the whole process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        // What one piece of work has freed would otherwise lie under the next one's peak.
        mimalloc::collect(true);
        work();
        mimalloc::collect(true);
    });
}

/// For a computation that takes a few milliseconds or more.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_aside() { work() } else { tokio::task::spawn_blocking(work).await.expect("computing does not panic") }
}
