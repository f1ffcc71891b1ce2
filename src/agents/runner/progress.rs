//! What has happened to a task since the agent was shown it.

use crate::api::views::{Me, Page};
use crate::client::Client;
use crate::domain::event::{Change, Event};
use crate::domain::names::TaskId;
use crate::domain::pack::Pack;
use crate::domain::refusal::Result;
use crate::domain::task::State;
use crate::domain::team::Seat;
use serde_json::{Value, json};

pub struct Progress<'a> {
    client: &'a Client,
    seat: Seat,
    task_id: TaskId,
    seq: u32,
    shown_state: State,
    state: State,
    /// The version that the agent's answer may be sent at: the one shown, or a later one that changes nothing for it.
    pub version: u32,
    pub moved_it_itself: bool,
    /// Why the agent must stop.
    pub lost: Option<&'static str>,
}

impl<'a> Progress<'a> {
    pub fn since(pack: &Pack, client: &'a Client, me: &Me) -> Self {
        Progress {
            client,
            seat: Seat { token_id: me.token_id.clone(), instance: me.instance.clone() },
            task_id: pack.task_id.clone(),
            seq: pack.seq,
            shown_state: pack.state,
            state: pack.state,
            version: pack.version,
            moved_it_itself: false,
            lost: None,
        }
    }

    /// The task still wants what the agent was run for, as after a request that was granted while it ran.
    pub fn awaits_answer(&self) -> bool {
        self.lost.is_none() && (!self.moved_it_itself || self.state == self.shown_state)
    }

    pub async fn until_lost(&mut self) -> Result<()> {
        while self.lost.is_none() {
            let waiting = json!({"task_id": self.task_id, "after_seq": self.seq, "wait": 30});
            self.client.call_patiently::<Value>("show", waiting).await?;
            self.catch_up().await?;
        }
        Ok(())
    }

    pub async fn catch_up(&mut self) -> Result<()> {
        loop {
            let asking = json!({"task_id": self.task_id, "after_seq": self.seq, "limit": 500});
            let page: Page<Event> = self.client.call_patiently("log", asking).await?;
            page.items.iter().for_each(|event| self.take(event));
            if page.next_cursor.is_none() {
                return Ok(());
            }
        }
    }

    fn take(&mut self, event: &Event) {
        let is_own = event.seat() == self.seat;
        self.seq = event.seq;
        self.state = event.state;
        self.lost = self.lost.or(event.stops(&self.seat));
        if is_own && event.unseats() {
            self.lost = self.lost.or(Some("the command let go of it"));
        }
        if event.change.is_step() {
            let is_amendment = matches!(event.change, Change::Amended { .. });
            self.version +=
                u32::from(is_own || matches!(event.change, Change::Granted { .. } | Change::Resumed { .. }));
            self.moved_it_itself |= is_own && !is_amendment;
        }
    }
}
