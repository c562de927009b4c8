//! Times and durations as PostgreSQL sends them, in whole microseconds.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{
        PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef,
        types::{Oid, PgInterval},
    },
};

/// The start of the year 2000, from which PostgreSQL counts.
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;
const TIMESTAMPTZ: Oid = Oid(1184);
const TIMESTAMPTZ_ARRAY: Oid = Oid(1185);

/// A `timestamptz`, so that adopters need not build a date library for the engine's sake.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp(pub SystemTime);

impl Type<Postgres> for Timestamp {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(TIMESTAMPTZ)
    }
}

impl PgHasArrayType for Timestamp {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(TIMESTAMPTZ_ARRAY)
    }
}

impl Encode<'_, Postgres> for Timestamp {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let since_1970 = self.0.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        Encode::<Postgres>::encode(i64::try_from(since_1970)? - EPOCH_MICROSECONDS, buffer)
    }
}

impl Decode<'_, Postgres> for Timestamp {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        let since_1970 =
            <i64 as Decode<Postgres>>::decode(value)?.saturating_add(EPOCH_MICROSECONDS);
        Ok(Self(UNIX_EPOCH + Duration::from_micros(since_1970.try_into()?)))
    }
}

/// For a duration of at most a few centuries.
pub(crate) fn interval(duration: Duration) -> PgInterval {
    PgInterval { months: 0, days: 0, microseconds: duration.as_micros() as i64 }
}
