//! How a command ends.

use crate::domain::refusal::Refusal;

/// Ends the program with this code and no further message.
#[derive(Debug, thiserror::Error)]
#[error("exit {0}")]
pub struct Exit(pub u8);

pub fn exit_code(refusal: &Refusal) -> u8 {
    match refusal.code.status() {
        404 => 3,
        401 | 403 => 4,
        409 => 5,
        400 | 413 | 422 => 6,
        503 => 7,
        _ => 1,
    }
}

/// Resolves on SIGTERM or SIGINT. They are caught from the moment of the call.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
