//! The end of the feed, read once for the whole replica. Those who follow the feed read it here, and are woken only for
//! what they may see.

use crate::domain::names::TaskId;
use crate::domain::team::Team;
use crate::domain::visibility::Sight;
use crate::store::feed::{FeedRow, Mark, News};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::watch;

const ROWS: usize = 4096;
/// Longer than a stream is away between two waits.
const KEPT_FOR: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Window {
    recent: Mutex<Recent>,
    /// Followers that wake together take turns, so that other requests get in between them.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Recent {
    /// The entry before the first of `rows`.
    start: Mark,
    rows: VecDeque<FeedRow>,
    /// For each task in `rows`: its latest position, and who sees it since.
    seen_by: HashMap<TaskId, (i64, Vec<Sight>)>,
    /// As `seen_by` has it.
    team: Arc<Team>,
    /// Each is sent one mark: the last before there may be something for it.
    followers: HashMap<Sight, watch::Sender<Option<Mark>>>,
    last_used: Option<Instant>,
}

impl Recent {
    fn head(&self) -> Mark {
        self.rows.back().map_or(self.start, |row| row.mark)
    }

    /// The number of `rows` up to and including `mark`, if it is one of them or the start.
    fn place_of(&self, mark: Mark) -> Option<usize> {
        let place = usize::try_from(mark.position - self.start.position).ok()?;
        let own = if place == 0 { self.start } else { self.rows.get(place - 1)?.mark };
        (own == mark).then_some(place)
    }

    fn start_again(&mut self, start: Mark) {
        let head = self.head();
        for (_, followers) in self.followers.drain() {
            followers.send_replace(Some(head));
        }
        self.start = start;
        self.rows = VecDeque::new();
        self.seen_by = HashMap::new();
    }
}

pub struct Follower<'a> {
    window: &'a Window,
    woken_at: watch::Receiver<Option<Mark>>,
}

impl Window {
    pub fn head(&self) -> Mark {
        self.recent.lock().unwrap().head()
    }

    pub fn is_in_use(&self) -> bool {
        let mut recent = self.recent.lock().unwrap();
        recent.followers.retain(|_, followers| !followers.is_closed());
        !recent.followers.is_empty() || recent.last_used.is_some_and(|moment| moment.elapsed() < KEPT_FOR)
    }

    pub fn follower_count(&self) -> usize {
        self.recent.lock().unwrap().followers.values().map(watch::Sender::receiver_count).sum()
    }

    /// Goes to `head` without the entries on the way.
    pub fn skip_to(&self, head: Mark) {
        self.recent.lock().unwrap().start_again(head);
    }

    /// `news` follows on from the head.
    pub fn extend(&self, news: Vec<News>, team: &Arc<Team>) {
        let recent = &mut *self.recent.lock().unwrap();
        let head = recent.head();
        if !recent.team.roles.ptr_eq(&team.roles) {
            recent.start_again(head);
            recent.team = team.clone();
        }
        for entry in news {
            let sights = Sight::onto(&entry.participants(), team);
            for followers in sights.iter().filter_map(|sight| recent.followers.remove(sight)) {
                followers.send_replace(Some(head));
            }
            recent.seen_by.insert(entry.row.task_id.clone(), (entry.row.mark.position, sights));
            recent.rows.push_back(entry.row);
        }
        for row in recent.rows.drain(..recent.rows.len().saturating_sub(ROWS)) {
            recent.start = row.mark;
            if recent.seen_by[&row.task_id].0 == row.mark.position {
                recent.seen_by.remove(&row.task_id);
            }
        }
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.recent.lock().unwrap().place_of(mark).is_some()
    }

    /// The entries after `after`, and how far that has looked. `None` if the database must be asked.
    pub fn read(&self, after: Mark, sight: &Sight, team: &Team, limit: usize) -> Option<(Vec<FeedRow>, Mark)> {
        let mut recent = self.recent.lock().unwrap();
        recent.last_used = Some(Instant::now());
        let rest = recent.rows.range(recent.place_of(after)?..);
        if rest.len() > 0 && !recent.team.roles.ptr_eq(&team.roles) {
            return None;
        }
        let rows: Vec<_> =
            rest.filter(|row| recent.seen_by[&row.task_id].1.contains(sight)).take(limit).cloned().collect();
        let reached = rows.get(limit - 1).map_or(recent.head(), |last| last.mark);
        Some((rows, reached))
    }

    /// It is woken at once if there is more after `reached` already.
    pub fn follow(&self, reached: Mark, sight: Sight) -> Follower<'_> {
        let mut recent = self.recent.lock().unwrap();
        let woken_at = match reached.position < recent.head().position {
            true => watch::channel(Some(reached)).1,
            false => recent.followers.entry(sight).or_default().subscribe(),
        };
        Follower { window: self, woken_at }
    }
}

impl Follower<'_> {
    pub async fn woken(&mut self) {
        let _ = self.woken_at.wait_for(Option::is_some).await;
    }

    /// The mark up to which there has been nothing for it.
    pub async fn leave(self) -> Mark {
        let _turn = self.window.turn.lock().await;
        tokio::task::yield_now().await;
        let recent = self.window.recent.lock().unwrap();
        self.woken_at.borrow().unwrap_or(recent.head())
    }
}
