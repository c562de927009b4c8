//! The parts of an order that callers write, and their limits.
//!
//! No message here repeats a value, since that may be personal data.

use std::collections::BTreeMap;

use onceward_api::v1::{Address, Adjustment, AdjustmentKind, Money, OrderLine, Tracking};
use tonic::Status;
use url::Url;

use crate::rpc::field::{self, KIB, NAME_BYTES};

const MAX_LINES: usize = 250;
const MAX_ADJUSTMENTS: usize = 50;
const MAX_ADDRESS_LINES: usize = 10;
const MAX_METADATA_BYTES: usize = 64 * KIB;
const MAX_URL_BYTES: usize = 2 * KIB;

pub fn lines(lines: &[OrderLine]) -> Result<(), Status> {
    if !(1..=MAX_LINES).contains(&lines.len()) {
        let fault = format!("must have 1 to {MAX_LINES} items, but has {}", lines.len());
        return Err(field::invalid("lines", fault));
    }
    lines.iter().enumerate().try_for_each(|(index, line)| {
        field::sku_and_quantity("lines", index, &line.sku, line.quantity)
    })
}

pub fn adjustments(adjustments: &[Adjustment]) -> Result<(), Status> {
    field::count("adjustments", adjustments.len(), MAX_ADJUSTMENTS)?;
    adjustments.iter().enumerate().try_for_each(|(index, Adjustment { kind, label, amount })| {
        let name = |part| format!("adjustments[{index}].{part}");
        field::text(name("label"), label, NAME_BYTES)?;
        let amount = field::required(name("amount"), amount.as_ref())?;
        match field::enumeration(&name("kind"), *kind)? {
            AdjustmentKind::Unspecified => Err(field::invalid(name("kind"), "is required")),
            AdjustmentKind::Discount if amount.minor_units >= 0 => {
                Err(field::invalid(name("amount.minor_units"), "must be negative for a discount"))
            }
            AdjustmentKind::Discount => {
                field::money(&name("amount"), &Money { minor_units: 0, ..amount.clone() })
            }
            _ => field::money(&name("amount"), amount),
        }
    })
}

pub fn email(name: &str, email: &str) -> Result<(), Status> {
    field::text(name, email, NAME_BYTES)?;
    if !email.is_empty() && email.parse::<lettre::Address>().is_err() {
        return Err(field::invalid(name, "must be one address, such as ada@example.com"));
    }
    Ok(())
}

pub fn metadata(name: &str, metadata: &BTreeMap<String, String>) -> Result<(), Status> {
    let texts = || metadata.iter().flat_map(|(key, value)| [key, value]);
    field::size(name, texts().map(String::len).sum(), MAX_METADATA_BYTES)?;
    texts().try_for_each(|text| field::text(name, text, MAX_METADATA_BYTES))
}

/// Also makes an empty address absent. Which parts an address needs depends on its country, so
/// none is required.
pub fn address(name: &str, address: &mut Option<Address>) -> Result<(), Status> {
    address.take_if(|address| *address == Address::default());
    let Some(address) = address else { return Ok(()) };
    for (part, text) in [
        ("recipient", &address.recipient),
        ("locality", &address.locality),
        ("region", &address.region),
        ("postal_code", &address.postal_code),
        ("phone", &address.phone),
    ] {
        field::text(format_args!("{name}.{part}"), text, NAME_BYTES)?;
    }
    field::count(format_args!("{name}.lines"), address.lines.len(), MAX_ADDRESS_LINES)?;
    for (index, line) in address.lines.iter().enumerate() {
        field::text(format_args!("{name}.lines[{index}]"), line, NAME_BYTES)?;
    }
    if !matches!(address.country_code.as_bytes(), [] | [b'A'..=b'Z', b'A'..=b'Z']) {
        let fault = "must be two capital letters, such as GB";
        return Err(field::invalid(format!("{name}.country_code"), fault));
    }
    Ok(())
}

/// Also makes empty tracking absent. Pages and mails link to the URL, so it must be a web address.
pub fn tracking(name: &str, tracking: &mut Option<Tracking>) -> Result<(), Status> {
    tracking.take_if(|tracking| *tracking == Tracking::default());
    let Some(Tracking { carrier, number, url }) = tracking else { return Ok(()) };
    field::text(format_args!("{name}.carrier"), carrier, NAME_BYTES)?;
    field::text(format_args!("{name}.number"), number, NAME_BYTES)?;
    field::text(format_args!("{name}.url"), url, MAX_URL_BYTES)?;
    let is_web = Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    if !url.is_empty() && (!is_web || url.contains(char::is_whitespace)) {
        let fault = "must be an http or https URL, with no white space";
        return Err(field::invalid(format!("{name}.url"), fault));
    }
    Ok(())
}
