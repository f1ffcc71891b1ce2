//! The same requests to a small ledger and a large one, by turns, so that both meet the machine at the same speed.

use super::Busy;
use crate::client::{Connection, Times};
use crate::rig::ADMIN;
use crate::{load, show};
use serde_json::json;

#[derive(Clone, Copy, Debug)]
enum Asker {
    /// It has half of the live tasks waiting on it.
    Agent,
    Loner,
    Lead,
    Admin,
}

/// `{}` is a task picked at random from the whole ledger. Pages are short, so that both ledgers can fill them.
const READS: [(Asker, &str); 34] = [
    (Asker::Admin, "/tasks/{}"),
    (Asker::Admin, "/tasks/{}?wait=0"),
    (Asker::Admin, "/tasks/{}/context"),
    (Asker::Admin, "/tasks/{}/events"),
    (Asker::Agent, "/inbox"),
    (Asker::Agent, "/me"),
    (Asker::Agent, "/tasks"),
    (Asker::Agent, "/tasks?state=OFFERED"),
    (Asker::Agent, "/tasks?q=export&limit=10"),
    (Asker::Agent, "/tasks?q=export+zebra"),
    (Asker::Agent, "/events?after=now"),
    (Asker::Loner, "/inbox"),
    (Asker::Loner, "/me"),
    (Asker::Loner, "/session"),
    (Asker::Loner, "/team"),
    (Asker::Loner, "/tasks?state=OFFERED"),
    (Asker::Loner, "/tasks?label=area%3Da0"),
    (Asker::Loner, "/tasks?owner=frontend"),
    (Asker::Loner, "/board/tasks"),
    (Asker::Lead, "/tasks?state=OFFERED&limit=10"),
    (Asker::Lead, "/stats"),
    (Asker::Admin, "/tasks?state=BLOCKED"),
    (Asker::Admin, "/tasks?state=CLOSED"),
    (Asker::Admin, "/tasks?owner=loner"),
    (Asker::Admin, "/tasks?label=area%3Da0&state=OFFERED"),
    (Asker::Admin, "/tokens"),
    (Asker::Admin, "/roles?limit=10"),
    (Asker::Admin, "/queues?limit=10"),
    (Asker::Admin, "/stats"),
    (Asker::Admin, "/board"),
    (Asker::Admin, "/board/tasks"),
    (Asker::Admin, "/board/tasks/{}"),
    (Asker::Admin, "/board/stats"),
    (Asker::Admin, "/board/team"),
];
const ROUNDS: usize = 100;

struct Side<'a> {
    busy: &'a Busy,
    task_ids: Vec<String>,
    times: Times,
}

impl Side<'_> {
    async fn of(busy: &Busy) -> Side<'_> {
        let picked = "select task_id from feed where position = any(array(
            select ceil(random() * (select max(position) from feed))::bigint from generate_series(1, 300)
        )) order by random()";
        Side { busy, task_ids: busy.rig.texts(picked).await, times: Times::default() }
    }

    fn token(&self, asker: Asker) -> &'static str {
        match asker {
            Asker::Agent => self.busy.rig.team.backend,
            Asker::Loner => self.busy.loner,
            Asker::Lead => self.busy.lead,
            Asker::Admin => ADMIN,
        }
    }
}

fn show_ratio(name: &str, sides: &mut [Side; 2]) {
    let [small, large] = sides.each_mut().map(|side| std::mem::take(&mut side.times).median());
    show(name, format!("{small:.2} ms, {large:.2} ms: {:.2}x", large / small));
}

async fn connections(sides: &[Side<'_>; 2], asker: Asker) -> [Connection; 2] {
    let [small, large] = sides;
    [small.busy.rig.signed_in(small.token(asker)).await, large.busy.rig.signed_in(large.token(asker)).await]
}

pub async fn compare(small: &Busy, large: &Busy) {
    let mut sides = [Side::of(small).await, Side::of(large).await];
    for (asker, path) in READS {
        let mut connections = connections(&sides, asker).await;
        for round in 0..ROUNDS {
            for (side, connection) in sides.iter_mut().zip(&mut connections) {
                let route = format!("GET {}", path.replace("{}", &side.task_ids[round]));
                side.times.0.push(connection.timed(side.token(asker), &route, "").await);
            }
        }
        show_ratio(&format!("{asker:?}: {path}"), &mut sides);
    }
    let mut connections = connections(&sides, Asker::Admin).await;
    let writes = [
        (Asker::Agent, "POST /claim", String::new()),
        (Asker::Admin, "POST /tokens", json!({"role": "loner"}).to_string()),
        (Asker::Admin, "PUT /roles/loner", json!({}).to_string()),
        (Asker::Admin, "POST /reports?commit=4d7e9b1&name=tests", load::PASSING_REPORT.into()),
    ];
    for (asker, route, body) in writes {
        for _ in 0..ROUNDS / 4 {
            for (side, connection) in sides.iter_mut().zip(&mut connections) {
                side.times.0.push(connection.timed(side.token(asker), route, &body).await);
            }
        }
        show_ratio(route, &mut sides);
    }
    for _ in 0..ROUNDS {
        for (side, connection) in sides.iter_mut().zip(&mut connections) {
            load::handoff(connection, side.busy.rig.team, 5, &mut side.times).await;
        }
    }
    show_ratio("the six writes of a handoff", &mut sides);
}
