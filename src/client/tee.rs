//! Passing a child's output on as it comes, and keeping it too.

use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Something that the child left behind may hold its output open for ever.
const LINGER: Duration = Duration::from_secs(1);
/// The most that a pipe holds. Whatever comes after that much more is not the child's.
const PIPE_BYTES: usize = 1 << 20;

pub struct Tee {
    copying: JoinHandle<Vec<u8>>,
    time_left: DropGuard,
}

impl Tee {
    /// `keep` adds a piece to what is kept, within the caller's limit.
    pub fn start(
        mut from: impl AsyncRead + Unpin + Send + 'static,
        mut to: impl AsyncWrite + Unpin + Send + 'static,
        keep: fn(&mut Vec<u8>, &[u8]),
    ) -> Tee {
        let over = CancellationToken::new();
        let time_left = over.clone().drop_guard();
        let copying = tokio::spawn(async move {
            let mut kept = Vec::new();
            let mut piece = vec![0; 64 * 1024];
            let mut late_bytes = 0;
            while late_bytes < PIPE_BYTES {
                // What is already written comes first, however slowly `to` takes it.
                let count = tokio::select! {
                    biased;
                    read = from.read(&mut piece) => read.unwrap_or(0),
                    () = over.cancelled() => 0,
                };
                if count == 0 {
                    break;
                }
                if over.is_cancelled() {
                    late_bytes += count;
                }
                keep(&mut kept, &piece[..count]);
                let _ = to.write_all(&piece[..count]).await;
                let _ = to.flush().await;
            }
            kept
        });
        Tee { copying, time_left }
    }

    /// For when the child has ended. Gives what was kept.
    pub async fn finish(mut self) -> Vec<u8> {
        let copied = match timeout(LINGER, &mut self.copying).await {
            Ok(copied) => copied,
            Err(_) => {
                drop(self.time_left);
                self.copying.await
            }
        };
        copied.expect("copying does not panic")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn output_that_never_ends_is_given_up_on() {
        let endless = b"done\n".chain(tokio::io::repeat(b'y'));
        let keep_the_first = |kept: &mut Vec<u8>, piece: &[u8]| kept.extend(piece.iter().take(5 - kept.len()));
        assert_eq!(Tee::start(endless, tokio::io::sink(), keep_the_first).finish().await, b"done\n");
    }
}
