//! Passing a child's output on as it comes, and keeping it too.

use futures_util::FutureExt;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// Something that the child left behind may hold its output open for ever.
const LINGER: Duration = Duration::from_secs(1);

pub struct Tee {
    copying: JoinHandle<Vec<u8>>,
    child_ended: oneshot::Sender<()>,
}

impl Tee {
    /// `keep` adds a piece to what is kept, within the caller's limit.
    pub fn start(
        mut from: impl AsyncRead + Unpin + Send + 'static,
        mut to: impl AsyncWrite + Unpin + Send + 'static,
        keep: fn(&mut Vec<u8>, &[u8]),
    ) -> Tee {
        let (child_ended, ending) = oneshot::channel();
        let copying = tokio::spawn(async move {
            let mut over = std::pin::pin!(ending.then(|_| tokio::time::sleep(LINGER)));
            let mut kept = Vec::new();
            let mut piece = vec![0; 64 * 1024];
            loop {
                // What is already written comes first, however slowly `to` takes it.
                let count = tokio::select! {
                    biased;
                    read = from.read(&mut piece) => read.unwrap_or(0),
                    () = &mut over => 0,
                };
                if count == 0 {
                    return kept;
                }
                keep(&mut kept, &piece[..count]);
                let _ = to.write_all(&piece[..count]).await;
                let _ = to.flush().await;
            }
        });
        Tee { copying, child_ended }
    }

    /// For when the child has ended. Gives what was kept.
    pub async fn finish(self) -> Vec<u8> {
        drop(self.child_ended);
        self.copying.await.expect("copying does not panic")
    }
}
