//! `/download/taskledger`: the server's own program, so that CI always has the version that matches it.

use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::text::excerpt;
use crate::doors::http::request::bearer;
use crate::ledger::Ledger;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use std::env::consts::{ARCH, OS};
use tokio_util::io::ReaderStream;

pub const PATH: &str = "/download/taskledger";

/// `platform` is as `uname -sm` prints it.
fn fits(platform: &str) -> bool {
    let words =
        platform.to_lowercase().replace("darwin", "macos").replace("arm64", "aarch64").replace("amd64", "x86_64");
    words.split([' ', '-']).eq([OS, ARCH])
}

pub async fn send(State(ledger): State<Ledger>, RawQuery(query): RawQuery, headers: HeaderMap) -> Result<Response> {
    ledger.authenticate(bearer(&headers), None).await?;
    let query = query.unwrap_or_default();
    let mut platforms = url::form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "platform");
    if let Some((_, other)) = platforms.find(|(_, platform)| !fits(platform)) {
        return Err(Refusal::invalid(format!(
            "This ledger's binary is for {OS} on {ARCH}, and does not fit `{}`. Install taskledger {} for that machine from its releases.",
            excerpt(&other),
            env!("CARGO_PKG_VERSION")
        )));
    }
    let opening = async {
        // On Linux this is the running program, even after an upgrade has replaced its file.
        let path = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let file = tokio::fs::File::open(path).await?;
        std::io::Result::Ok((file.metadata().await?.len(), file))
    };
    let (size, file) = opening.await.map_err(|_| Code::Internal.because("The server cannot read its own program."))?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".into()),
        (CONTENT_LENGTH, size.to_string()),
        (CONTENT_DISPOSITION, "attachment; filename=taskledger".into()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 64 * 1024))).into_response())
}
