//! The one client for outgoing calls, webhooks and handoff gates alike. It signs them, and reaches only public
//! addresses and those that the operator allowed.

use crate::domain::decide::GateVerdict;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::text::excerpt;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::{BodyExt, Limited};
use ipnet::IpNet;
use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::{Client, RequestBuilder, Response, Url};
use sha2::Sha256;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use url::Host;

pub const TIME_LIMIT: Duration = Duration::from_secs(15);
const SECRET_PREFIX: &str = "whsec_";
const MAX_REPLY_BYTES: usize = 32 * 1024;
const NOT_ALLOWED: &str = "is not a public address, and TASKLEDGER_WEBHOOK_ALLOW does not list it";

pub fn signing_secret() -> String {
    format!("{SECRET_PREFIX}{}", STANDARD.encode(rand::random::<[u8; 32]>()))
}

pub fn hmac_base64(key: &[u8], message: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key");
    STANDARD.encode(mac.chain_update(message).finalize().into_bytes())
}

/// Call it before any HTTP client is made.
pub fn prepare_tls() {
    #[expect(deprecated, reason = "sqlx uses ring too, and the other provider needs a C toolchain")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client builder with TLS ready.
pub fn client() -> reqwest::ClientBuilder {
    prepare_tls();
    Client::builder().user_agent(concat!("taskledger/", env!("CARGO_PKG_VERSION")))
}

/// The deepest cause, which names no URL: a URL can hold a secret, and participants read these errors.
pub fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}

/// With its port. The rest of a URL can be a secret.
pub fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?[url::Position::BeforeHost..url::Position::AfterPort].into())
}

/// Whether outgoing calls may reach `address`.
pub fn is_reachable(address: IpAddr, allowed: &[IpNet]) -> bool {
    fn nets(list: &str) -> Vec<IpNet> {
        list.split(' ').map(|net| net.parse().expect("these are CIDR blocks")).collect()
    }
    // From IANA's registries of special-purpose addresses. Public IPv6 is 2000::/3, less these.
    static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        nets(
            "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
              192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
              ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
        )
    });
    let address = match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last 32 bits.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        address => address,
    };
    allowed.iter().any(|net| net.contains(&address)) || !SPECIAL.iter().any(|net| net.contains(&address))
}

/// Filters inside the resolver, so that the address that was checked is the one that is dialled.
struct FilteringResolver(Arc<[IpNet]>);

impl Resolve for FilteringResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let allowed = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let reachable: Vec<_> = found.filter(|address| is_reachable(address.ip(), &allowed)).collect();
            if reachable.is_empty() {
                return Err(format!("the host {NOT_ALLOWED}").into());
            }
            Ok(Box::new(reachable.into_iter()) as _)
        })
    }
}

pub struct Outbound {
    allowed: Arc<[IpNet]>,
    /// Made on first use: loading the system's certificates takes time and memory that most ledgers never need.
    client: OnceLock<Result<Client, String>>,
}

impl Outbound {
    pub fn new(allowed: Vec<IpNet>) -> Self {
        Outbound { allowed: allowed.into(), client: OnceLock::new() }
    }

    /// An address in the URL itself never reaches the resolver, so it is checked here.
    pub fn check_url(&self, field: &str, url: &str) -> Result<Url> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Refusal::invalid(format!("`{field}` must be an http or https URL.")))?;
        let addresses: Vec<IpAddr> = match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            Some(Host::Domain("localhost")) => vec![Ipv4Addr::LOCALHOST.into(), std::net::Ipv6Addr::LOCALHOST.into()],
            _ => return Ok(url),
        };
        if addresses.into_iter().any(|address| is_reachable(address, &self.allowed)) {
            return Ok(url);
        }
        Err(Refusal::invalid(format!(
            "The host of `{field}` {NOT_ALLOWED}. To reach this machine, start the server with TASKLEDGER_WEBHOOK_ALLOW=127.0.0.0/8."
        )))
    }

    /// A POST, if the address may be reached.
    pub fn request(&self, url: &str) -> Result<RequestBuilder, String> {
        let url = self.check_url("url", url).map_err(|refusal| refusal.detail)?;
        let client = self.client.get_or_init(|| {
            // A proxy or a redirect would choose the address in the filter's place.
            let builder = client().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(TIME_LIMIT);
            builder.dns_resolver(FilteringResolver(self.allowed.clone())).build().map_err(root_cause)
        });
        Ok(client.as_ref()?.post(url))
    }

    /// Posts `body` as a Standard Webhook.
    pub async fn post(
        &self,
        url: &str,
        secret: &str,
        id: &str,
        content_type: &str,
        body: String,
    ) -> Result<Response, String> {
        let timestamp = chrono::Utc::now().timestamp();
        let key = STANDARD.decode(secret.trim_start_matches(SECRET_PREFIX)).map_err(|error| error.to_string())?;
        let signature = hmac_base64(&key, &format!("{id}.{timestamp}.{body}"));
        let request = (self.request(url)?.header("content-type", content_type))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{signature}"));
        request.body(body).send().await.map_err(root_cause)
    }

    /// A gate that fails has said no.
    pub async fn ask_gate(&self, url: &str, secret: &str, packet: String) -> GateVerdict {
        let asking = async {
            let response = self.post(url, secret, &crate::new_id("gate"), "application/json", packet).await?;
            if !response.status().is_success() {
                return Err(format!("it answered {}", response.status()));
            }
            let verdict: Option<GateVerdict> =
                read_reply(response).await.and_then(|body| serde_json::from_slice(&body).ok());
            verdict.ok_or_else(|| r#"its answer is not `{"allow": true or false, "reason": "…"}`"#.to_owned())
        };
        match asking.await {
            Ok(verdict) => GateVerdict { reason: verdict.reason.map(|reason| reason.replace('\0', "")), ..verdict },
            Err(fault) => GateVerdict { allow: false, reason: Some(format!("the gate failed ({})", excerpt(&fault))) },
        }
    }
}

/// Reading a reply to its end also lets its connection be used again.
pub async fn read_reply(response: Response) -> Option<Vec<u8>> {
    Some(Limited::new(reqwest::Body::from(response), MAX_REPLY_BYTES).collect().await.ok()?.to_bytes().into())
}
