//! The board's cookies. No script reads any of them.

use crate::doors::http::request::Incoming;
use crate::ledger::sessions::{LINK_TIME, SESSION_TIME};
use axum::http::header::SET_COOKIE;
use axum::response::Response;
use chrono::TimeDelta;

pub struct Cookie {
    name: &'static str,
    lasts: TimeDelta,
}

pub const SESSION: Cookie = Cookie { name: "taskledger_session", lasts: SESSION_TIME };
/// The page that sent the browser to sign in, for a one-time link to lead back to.
pub const NEXT: Cookie = Cookie { name: "taskledger_next", lasts: LINK_TIME };
/// The form that has just been taken, and what the ledger had to say of it.
pub const SENT: Cookie = Cookie { name: "taskledger_sent", lasts: TimeDelta::minutes(1) };

impl Cookie {
    pub fn read<'a>(&self, incoming: &'a Incoming) -> Option<&'a str> {
        let mut cookies = incoming.header("cookie")?.split(';');
        cookies.find_map(|cookie| cookie.trim().strip_prefix(self.name)?.strip_prefix('='))
    }

    /// `value` is a secret of the ledger's, or is URL-encoded.
    pub fn set(&self, response: &mut Response, value: &str, is_secure: bool) {
        self.write(response, value, self.lasts, is_secure);
    }

    pub fn clear(&self, response: &mut Response) {
        self.write(response, "", TimeDelta::zero(), false);
    }

    fn write(&self, response: &mut Response, value: &str, lasts: TimeDelta, is_secure: bool) {
        let secure = if is_secure { "; Secure" } else { "" };
        let cookie = format!(
            "{}={value}; Path=/board; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
            self.name,
            lasts.num_seconds()
        );
        response.headers_mut().append(SET_COOKIE, cookie.try_into().expect("the value is encoded"));
    }
}
