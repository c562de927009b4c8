//! The free-form `extra` of a post or a product.

use prost::Message;
use prost_types::{Struct, Value, value::Kind};
use tonic::Status;

use super::field::{self, KIB};

const MAX_BYTES: usize = 64 * KIB;
/// Each level is three messages deep, and stock parsers stop at a hundred.
const MAX_DEPTH: usize = 24;

/// Checks its limits, and makes an empty one absent. Whatever is stored must have a JSON form, or
/// it would break every listing in grpcurl.
pub fn check(name: &str, extra: &mut Option<Struct>) -> Result<(), Status> {
    extra.take_if(|extra| extra.fields.is_empty());
    let Some(extra) = extra else { return Ok(()) };
    field::size(name, extra.encoded_len(), MAX_BYTES)?;
    check_struct(name, extra, 1)
}

fn check_struct(name: &str, object: &Struct, depth: usize) -> Result<(), Status> {
    object.fields.iter().try_for_each(|(key, value)| {
        field::text(name, key, MAX_BYTES)?;
        check_value(name, value, depth)
    })
}

fn check_value(name: &str, value: &Value, depth: usize) -> Result<(), Status> {
    let invalid = |fault: &str| Err(field::invalid(name, fault));
    match &value.kind {
        _ if depth > MAX_DEPTH => invalid(&format!("nests more than {MAX_DEPTH} deep")),
        None => invalid("holds a value with no kind"),
        Some(Kind::NumberValue(number)) if !number.is_finite() => {
            invalid("holds a number that is not finite")
        }
        Some(Kind::StringValue(text)) => field::text(name, text, MAX_BYTES),
        Some(Kind::StructValue(object)) => check_struct(name, object, depth + 1),
        Some(Kind::ListValue(list)) => {
            list.values.iter().try_for_each(|value| check_value(name, value, depth + 1))
        }
        Some(_) => Ok(()),
    }
}
