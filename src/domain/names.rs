//! Task ids, and the names of roles and projects. Each has a type, so that one cannot be passed for another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

macro_rules! name_type {
    ($name:ident) => {
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

name_type!(TaskId);
name_type!(RoleName);
name_type!(Project);

impl TaskId {
    /// An id without the quotes, marks or address that people put round one.
    pub fn as_typed(typed: &str) -> &str {
        let in_id = |c: char| c.is_alphanumeric() || (c.is_control() && !c.is_whitespace());
        let bare = typed.trim_matches(|c| !in_id(c));
        let after_path =
            bare.rsplit_once("/tasks/").map_or(bare, |(_, rest)| rest.split(['/', '?', '#']).next().unwrap_or(rest));
        let after_word = ["task ", "Task "].iter().find_map(|word| after_path.strip_prefix(word));
        after_word.unwrap_or(after_path).trim_matches(|c| !in_id(c))
    }

    /// From 0 to 1, how likely it is that `typed` means this id. 1 if only case and punctuation differ.
    pub fn likeness(&self, typed: &str) -> f64 {
        let bare =
            |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(128).collect::<String>().to_lowercase();
        let own = bare(self);
        let typed = bare(typed);
        if own == typed {
            1.0
        } else if typed.len() >= 5 && (own.starts_with(&typed) || own.ends_with(&typed)) {
            // As long as the part of a UUID that people quote.
            if typed.len() >= 8 { 0.9 } else { 0.8 }
        } else {
            strsim::normalized_damerau_levenshtein(&own, &typed).min(0.89)
        }
    }
}
