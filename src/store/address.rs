//! Reading a connection string as a hosted PostgreSQL hands it out. No message here quotes any part of it.

use anyhow::{Result, anyhow, bail, ensure};
use regex::Regex;
use sqlx::postgres::PgConnectOptions;
use url::Url;

/// sqlx reads these. It would log any other, with its value.
const UNDERSTOOD: &str = "sslmode ssl-mode sslrootcert ssl-root-cert ssl-ca sslcert ssl-cert sslkey ssl-key \
    statement-cache-capacity host hostaddr port dbname user password options";
const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const SUPABASE_TRANSACTION_PORT: u16 = 6543;
const ONE_HOST: &str = "it names several hosts. Give one address that always leads to the primary";
const ESCAPE: &str =
    "it does not read as a URL. In its password, write # as %23, / as %2F, ? as %3F, @ as %40 and % as %25";

pub fn parse(pasted: &str) -> Result<PgConnectOptions> {
    // Consoles offer it in quotes, in a command or a setting, and with the name of a driver.
    let shape = Regex::new(r#"^(?:psql +|\w+=)?['"]?postgres(?:ql)?(?:\+\w+)?://(.*?)['"]?$"#)?;
    let Some((_, [rest])) = shape.captures(pasted.trim()).map(|found| found.extract()) else {
        bail!(
            "it must start with postgres://. Copy the provider's URI form, or write it as postgres://user:password@host/name?sslmode=verify-full"
        );
    };
    ensure!(!rest.contains("[YOUR-PASSWORD]"), "it still has the console's placeholder. Put the password in its place");
    let (authority, after_host) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let query_start = after_host.find('=').unwrap_or(after_host.len());
    ensure!(!after_host[..query_start].contains('@') && !rest.contains('#'), ESCAPE);
    ensure!(!authority.rsplit('@').next().unwrap_or_default().contains(','), ONE_HOST);
    let mut url = Url::parse(&format!("postgres://{rest}")).map_err(|_| anyhow!(ESCAPE))?;
    ensure!(
        !(url.port() == Some(SUPABASE_TRANSACTION_PORT)
            && url.host_str().is_some_and(|host| host.contains(".supabase."))),
        "Supabase's transaction pooler has no prepared statements. Use its session pooler, on port 5432"
    );
    let parameters = understood(&url)?;
    url.query_pairs_mut().clear().extend_pairs(parameters);
    let options: PgConnectOptions = url.as_str().parse().map_err(|_| anyhow!(ESCAPE))?;
    Ok(options.application_name("taskledger"))
}

/// One that only tunes another client is dropped. One that asks for safety is met in some way, or refused.
fn understood(url: &Url) -> Result<Vec<(String, String)>> {
    let mut kept = Vec::new();
    let mut must_verify = false;
    for (name, value) in url.query_pairs() {
        match (&*name, &*value) {
            // The system's authorities are trusted anyway. Checking the server's name stops what channel binding would.
            ("sslrootcert", "system") | ("channel_binding", "require") => must_verify = true,
            ("ssl", "true" | "1") | ("requiressl", "1") => kept.insert(0, ("sslmode".into(), "require".into())),
            ("sslmode", mode) if !SSL_MODES.contains(&mode.to_lowercase().as_str()) => {
                bail!("its `sslmode` must be one of {}", SSL_MODES.join(", "))
            }
            ("sslpassword", _) => bail!("`sslpassword` is not supported. Give `sslkey` a key that has no password"),
            ("target_session_attrs", "read-only" | "standby") => {
                bail!("its `target_session_attrs` asks for a standby. The ledger writes, so give it the primary")
            }
            ("host" | "hostaddr", hosts) if hosts.contains(',') => bail!(ONE_HOST),
            _ if UNDERSTOOD.split(' ').any(|known| known == name) || name.starts_with("options[") => {
                kept.push((name.into(), value.into()))
            }
            ("ssl" | "sslnegotiation" | "sslsni" | "sslcompression", _) => {}
            (other, _) if other.starts_with("ssl") || other == "require_auth" => bail!(
                "it has a security setting that the ledger cannot honour. Keep to `sslmode`, `sslrootcert`, `sslcert` and `sslkey`"
            ),
            _ => {}
        }
    }
    kept.extend(must_verify.then(|| ("sslmode".into(), "verify-full".into())));
    Ok(kept)
}

#[cfg(test)]
mod tests {
    use super::parse;
    use sqlx::postgres::PgSslMode;

    #[test]
    fn hosted_strings_work_as_pasted() {
        let cases = [
            (
                "psql 'postgresql://u:p@ep.neon.example/db?sslmode=require&channel_binding=require'\n",
                PgSslMode::VerifyFull,
            ),
            ("DATABASE_URL=\"postgresql+asyncpg://u:p@h.example/db?sslrootcert=system\"", PgSslMode::VerifyFull),
            (
                "\"postgres://u:p%23@h.example:25060/db?sslmode=require&connect_timeout=10&pgbouncer=true\"",
                PgSslMode::Require,
            ),
            ("postgres://u:p@h.example/db?ssl=true&target_session_attrs=read-write", PgSslMode::Require),
            ("postgres://u@corp:p@ss@h.example/db?sslmode=disable&application_name=a@b", PgSslMode::Disable),
        ];
        for (pasted, mode) in cases {
            let options = parse(pasted).unwrap();
            assert_eq!(format!("{:?}", options.get_ssl_mode()), format!("{mode:?}"), "{pasted}");
            assert!(options.get_host().ends_with(".example") && options.get_database() == Some("db"), "{pasted}");
        }
    }

    #[test]
    fn a_refusal_has_the_remedy_and_none_of_the_string() {
        let cases = [
            ("jdbc:postgresql://h/db?password=hush", "must start with postgres://"),
            ("host=h password=hush", "must start with postgres://"),
            ("postgres://hush:[YOUR-PASSWORD]@h/db", "placeholder"),
            ("postgres://u:hu#sh@h/db", "%23"),
            ("postgres://u:123/hush@h/db", "%2F"),
            ("postgres://u:hush?@h/db", "%3F"),
            ("postgres://u:hush@a:5432,b:5432/db", "several hosts"),
            ("postgres://u:hush@aws-0.pooler.supabase.com:6543/db", "session pooler"),
            ("postgres://u@h/db?sslpassword=hush", "has no password"),
            ("postgres://u@h/db?sslmode=hush", "verify-full"),
            ("postgres://u@h/db?sslmod=hush", "cannot honour"),
        ];
        for (pasted, remedy) in cases {
            let refusal = format!("{:#}", parse(pasted).unwrap_err());
            assert!(refusal.contains(remedy) && !refusal.contains("hush"), "{pasted}: {refusal}");
        }
    }
}
