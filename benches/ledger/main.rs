//! `cargo bench` runs the usual set. Name scenarios to run only those: `cargo bench -- writes busy soak`.

mod busy;

mod client;
mod doors;
mod features;
mod files;
mod load;
mod notifications;
mod rig;
mod writes;

fn show(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<58} {figure}");
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let named: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |name: &str, is_usual: bool| {
        let runs = if named.is_empty() { is_usual } else { named.iter().any(|word| word == name) };
        runs.then(|| println!("{name}")).is_some()
    };
    if wanted("writes", true) {
        writes::against_baseline().await;
    }
    if wanted("mixed", true) {
        writes::mixed().await;
    }
    if wanted("webhooks", true) {
        notifications::webhooks().await;
    }
    if wanted("waiting", true) {
        notifications::waiting().await;
    }
    if wanted("records", true) {
        features::records().await;
    }
    if wanted("reports", true) {
        features::reports().await;
    }
    if wanted("files", true) {
        files::run().await;
    }
    if wanted("doors", true) {
        doors::compare().await;
    }
    if wanted("busy", false) {
        busy::run().await;
    }
    if wanted("soak", false) {
        writes::soak().await;
    }
}
