//! Any bytes as the body of `POST /tasks`. What passes the schema must also fit the type.
#![no_main]

use taskledger::api::document::{Syntax, parse};
use taskledger::api::{requests::Signed, shape};
use taskledger::domain::command::Creation;
use taskledger::operations;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for mut value in [Syntax::Json, Syntax::Yaml].into_iter().flat_map(|syntax| parse(body, syntax)) {
        if operations::named("create").body.shape().conform(&mut value, "the body").is_ok() {
            shape::typed::<Signed<Creation>>(value).unwrap();
        }
    }
});
