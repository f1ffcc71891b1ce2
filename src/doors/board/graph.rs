//! One project's roles as a drawing. Work flows from left to right, and the humans come last.

use super::widgets::start_of;
use crate::api::views::Queue;
use crate::domain::names::RoleName;
use crate::domain::team::RoleKind;
use maud::{Markup, html};
use std::collections::VecDeque;

const WIDTH: i32 = 170;
const HEIGHT: i32 = 50;
const COLUMN: i32 = WIDTH + 55;
const ROW: i32 = HEIGHT + 34;
const MARGIN: i32 = 44;
/// In a larger team, an arrow to every role that `*` stands for would hide the others.
const MOST_ROLES_FOR_STAR: usize = 6;

struct Edge {
    from: usize,
    to: usize,
    /// A CSS class.
    kind: &'static str,
}

fn edges(roles: &[Queue]) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (from, role) in roles.iter().enumerate() {
        let draws_star = role.kind == RoleKind::Agent && roles.len() <= MOST_ROLES_FOR_STAR;
        for (to, other) in roles.iter().enumerate().filter(|(to, _)| *to != from) {
            let is_listed =
                |name: &RoleName| *name == other.role || (*name == "*" && draws_star && other.kind == RoleKind::Agent);
            let kinds = [
                ("moves", role.on_stall.iter().chain(&role.on_breach).any(|name| *name == other.role)),
                ("hands", role.can_handoff_to.iter().any(is_listed)),
            ];
            edges.extend(kinds.into_iter().find(|(_, is_so)| *is_so).map(|(kind, _)| Edge { from, to, kind }));
        }
    }
    edges
}

/// Each role's column and row. An agent's column is its distance from a role that nobody hands to or, in a ring, from
/// the one that hands to most. Its row is the first free one from that of the role before it.
fn places(roles: &[Queue], edges: &[Edge]) -> Vec<(i32, i32)> {
    let is_agent = |at: &usize| roles[*at].kind == RoleKind::Agent;
    let between_agents = || edges.iter().filter(|edge| is_agent(&edge.from) && is_agent(&edge.to));
    let mut starts: Vec<_> = (0..roles.len()).filter(is_agent).collect();
    starts.sort_by_cached_key(|at| {
        let sent = between_agents().filter(|edge| edge.from == *at).count();
        (between_agents().any(|edge| edge.to == *at), std::cmp::Reverse(sent))
    });
    let mut places = vec![None; roles.len()];
    let free = |places: &[Option<(i32, i32)>], column, first_row| {
        (first_row..)
            .map(|row| (column, row))
            .find(|place| !places.contains(&Some(*place)))
            .expect("rows do not run out")
    };
    for start in starts {
        let below_all = places.iter().flatten().map(|(_, row)| row + 1).max().unwrap_or(0);
        let mut reached = VecDeque::from([(start, 0, below_all)]);
        while let Some((at, column, first_row)) = reached.pop_front() {
            if places[at].is_none() {
                let (column, row) = free(&places, column, first_row);
                places[at] = Some((column, row));
                reached.extend(between_agents().filter(|edge| edge.from == at).map(|edge| (edge.to, column + 1, row)));
            }
        }
    }
    let last = places.iter().flatten().map(|(column, _)| column + 1).max().unwrap_or(0);
    for human in (0..roles.len()).filter(|at| !is_agent(at)) {
        places[human] = Some(free(&places, last, 0));
    }
    places.into_iter().flatten().collect()
}

/// Between two boxes' top left corners. One that would cross other boxes arcs over or under them.
fn path((from_x, from_y): (i32, i32), (to_x, to_y): (i32, i32)) -> String {
    let curve = |(x1, y1): (i32, i32), (x2, y2): (i32, i32), (pull_x1, pull_x2, pull_y): (i32, i32, i32)| {
        format!("M{x1} {y1}C{} {} {} {} {x2} {y2}", x1 + pull_x1, y1 + pull_y, x2 + pull_x2, y2 + pull_y)
    };
    match (to_x - from_x) / COLUMN {
        0 => curve((from_x + WIDTH, from_y + HEIGHT * 3 / 4), (to_x + WIDTH, to_y + HEIGHT / 4), (30, 30, 0)),
        1 => curve((from_x + WIDTH, from_y + HEIGHT / 2), (to_x, to_y + HEIGHT / 2), (35, -35, 0)),
        2.. => curve((from_x + WIDTH * 3 / 4, from_y), (to_x + WIDTH / 4, to_y), (40, -40, -MARGIN)),
        _ => curve(
            (from_x + WIDTH / 4, from_y + HEIGHT),
            (to_x + WIDTH * 3 / 4, to_y + HEIGHT),
            (-20, 20, MARGIN * 3 / 4),
        ),
    }
}

pub fn render(roles: &[Queue]) -> Markup {
    let edges = edges(roles);
    let corner = |(column, row)| (MARGIN / 2 + column * COLUMN, MARGIN + row * ROW);
    let corners: Vec<_> = places(roles, &edges).into_iter().map(corner).collect();
    let width = corners.iter().map(|(x, _)| x + WIDTH + MARGIN).max().unwrap_or(0);
    let height = corners.iter().map(|(_, y)| y + HEIGHT + MARGIN).max().unwrap_or(0);
    html! {
        div.graph tabindex="0" role="group" aria-label="Who hands to whom" {
            svg width=(width) height=(height) {
                marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" { path d="M0 0L8 4L0 8z" {} }
                @for Edge { from, to, kind } in &edges {
                    path class={ "edge " (kind) } d=(path(corners[*from], corners[*to])) marker-end="url(#arrow)" {
                        title { (roles[*from].role) " " (kind) " to " (roles[*to].role) }
                    }
                }
                @for (queue, (x, y)) in roles.iter().zip(&corners) {
                    a.human[queue.kind == RoleKind::Human] href={ "#role-" (queue.role) } {
                        rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="8" {}
                        text x=(x + 12) y=(y + 21) { (start_of(&queue.role, 18)) }
                        text.soft x=(x + 12) y=(y + 39) {
                            (queue.counts.total()) " in its queue" @if !queue.at_work.is_empty() { ", at work" }
                        }
                    }
                }
            }
        }
        p.legend.soft { "A solid arrow is a handoff that is allowed. A dashed one is where work also moves by itself." }
    }
}
