//! Binding values to statements.

use crate::domain::names::{Project, RoleName, TaskId};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef};
use sqlx::{Decode, Encode, Postgres, Type};

/// A query whose parameters are written `$name`, for statements that have too many to count.
macro_rules! named_query {
    ($sql:expr, $($name:ident = $value:expr),+ $(,)?) => {{
        static NUMBERED: std::sync::LazyLock<String> =
            std::sync::LazyLock::new(|| $crate::store::parameters::numbered($sql, &[$(stringify!($name)),+]));
        sqlx::query(NUMBERED.as_str())$(.bind($value))+
    }};
}
pub(super) use named_query;

/// Replaces each `$name` with its place among `names`.
pub(super) fn numbered(sql: &str, names: &[&str]) -> String {
    let mut pieces = sql.split('$');
    let mut numbered = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) =
            piece.split_at(piece.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(piece.len()));
        let place = names.iter().position(|known| *known == name).unwrap_or_else(|| panic!("`${name}` is not bound"));
        numbered += &format!("${}{rest}", place + 1);
    }
    numbered
}

/// One cell of each row, to be bound as an array.
pub(super) fn column<'a, R, T>(rows: &'a [R], cell: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(cell).collect()
}

macro_rules! stored_as_text {
    ($name:ident) => {
        impl Type<Postgres> for $name {
            fn type_info() -> PgTypeInfo {
                <&str as Type<Postgres>>::type_info()
            }
        }

        impl PgHasArrayType for $name {
            fn array_type_info() -> PgTypeInfo {
                <&str>::array_type_info()
            }
        }

        impl Encode<'_, Postgres> for $name {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                <&str as Encode<Postgres>>::encode(self, buffer)
            }
        }

        impl Decode<'_, Postgres> for $name {
            fn decode(value: PgValueRef) -> Result<Self, BoxDynError> {
                Ok(value.as_str()?.into())
            }
        }
    };
}

/// For `#[sqlx(try_from = "String")]`.
macro_rules! read_by_name {
    ($($choice:ty),+) => {
        $(impl TryFrom<String> for $choice {
            type Error = strum::ParseError;
            fn try_from(name: String) -> Result<Self, Self::Error> {
                name.parse()
            }
        })+
    };
}

read_by_name!(crate::domain::chat::Format, crate::domain::delivery::Status);
stored_as_text!(TaskId);
stored_as_text!(RoleName);
stored_as_text!(Project);
