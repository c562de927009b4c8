//! Checks of a request's fields. Each failure names its field.

use std::fmt::Display;

use onceward_api::v1::Money;
use tonic::Status;
use uuid::Uuid;

use super::errors::INVALID_FIELD;

/// The limit of a slug, a tag, a SKU or an id.
pub const NAME_BYTES: usize = 255;
pub const KIB: usize = 1024;

/// `fault` continues a sentence that begins with the field's name.
pub fn invalid(field: impl Display, fault: impl Display) -> Status {
    INVALID_FIELD.because(format!("{field} {fault}")).in_field(field.to_string()).into()
}

pub fn required<T>(field: impl Display, value: Option<T>) -> Result<T, Status> {
    value.ok_or_else(|| invalid(field, "is required"))
}

pub fn size(field: impl Display, bytes: usize, limit: usize) -> Result<(), Status> {
    if bytes > limit {
        return Err(invalid(field, format!("has {bytes} bytes; the limit is {limit}")));
    }
    Ok(())
}

pub fn count(field: impl Display, items: usize, limit: usize) -> Result<(), Status> {
    if items > limit {
        return Err(invalid(field, format!("has {items} items; the limit is {limit}")));
    }
    Ok(())
}

/// Text that PostgreSQL can store, of at most `limit` bytes.
pub fn text(field: impl Display, value: &str, limit: usize) -> Result<(), Status> {
    size(&field, value.len(), limit)?;
    if value.contains('\0') {
        return Err(invalid(field, "may not contain the character U+0000"));
    }
    Ok(())
}

/// Text that is not blank.
pub fn required_text(field: impl Display, value: &str, limit: usize) -> Result<(), Status> {
    if value.trim().is_empty() {
        return Err(invalid(field, "is required"));
    }
    text(field, value, limit)
}

/// A slug, a tag, a SKU or another system's id.
pub fn name(field: impl Display, value: &str) -> Result<(), Status> {
    required_text(field, value, NAME_BYTES)
}

/// One of our own ids. Callers treat them as opaque, so one that we cannot have issued is not
/// invalid but unknown: it becomes the nil UUID, which no row has.
pub fn id(field: impl Display, value: &str) -> Result<Uuid, Status> {
    name(field, value)?;
    Ok(value.parse().unwrap_or_default())
}

/// An amount that is not negative, with a well-formed currency. The currency may be an unknown
/// one, since a stored product or order can have it.
pub fn money(field: &str, money: &Money) -> Result<(), Status> {
    let code = &money.currency_code;
    if code.len() != 3 || !code.bytes().all(|byte| byte.is_ascii_uppercase()) {
        let fault = "must be three capital letters, such as USD";
        return Err(invalid(format!("{field}.currency_code"), fault));
    }
    if money.minor_units < 0 {
        return Err(invalid(format!("{field}.minor_units"), "may not be negative"));
    }
    Ok(())
}

/// An item of the list `field` that is a quantity of one product.
pub fn sku_and_quantity(field: &str, index: usize, sku: &str, quantity: i32) -> Result<(), Status> {
    name(format_args!("{field}[{index}].sku"), sku)?;
    if quantity < 1 {
        return Err(invalid(format!("{field}[{index}].quantity"), "must be at least 1"));
    }
    Ok(())
}

pub fn enumeration<E: TryFrom<i32>>(field: &str, number: i32) -> Result<E, Status> {
    E::try_from(number).map_err(|_| invalid(field, format!("has no value numbered {number}")))
}
