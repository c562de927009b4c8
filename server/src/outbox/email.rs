//! Sends receipts and notices over SMTP.

use anyhow::{Context, ensure};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp,
};
use onceward_api::v1::Order;
use prost::Message as _;
use url::{Host, Url};

use super::{destination::Failure, email_text::EmailText, store::Message};
use crate::rpc::time;

/// Opens a connection for each mail. lettre's pool would hand the connection of a send that timed
/// out to the next mail, which would wait on it, or take the late reply for its own.
pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl Mailer {
    pub fn new(url: &str, from: &str) -> anyhow::Result<Self> {
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(secured(url)?.as_str());
        let from: Mailbox =
            from.parse().context("--mail-from looks like \"Shop <shop@example.com>\"")?;
        Ok(Self {
            transport: transport.context("--smtp-url is not usable")?.build(),
            from: Mailbox::new(from.name, with_ascii_domain(from.email)?),
        })
    }

    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        let order = Order::decode(&*message.resource).map_err(Failure::permanent)?;
        let unknown = || Failure::transient("only a newer release knows this type of email");
        let text = EmailText::about(&message.kind, &order).ok_or_else(unknown)?;
        let to = order.email.parse().map_err(Failure::permanent)?;
        // Nothing that a caller wrote goes into a header but the address, and that is parsed.
        let email = lettre::Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, with_ascii_domain(to).map_err(Failure::permanent)?))
            .subject(text.subject)
            .message_id(Some(format!("<{}@{}>", message.id, self.from.email.domain())))
            .date(time::of_id(message.id).into())
            .header(ContentType::TEXT_PLAIN)
            .body(text.body)
            .map_err(Failure::permanent)?;
        self.transport.send(email).await.map(drop).map_err(failure)
    }
}

/// Every mail server takes a domain in punycode, and only some take one in Unicode.
fn with_ascii_domain(address: Address) -> anyhow::Result<Address> {
    if address.domain().is_ascii() {
        return Ok(address);
    }
    Ok(Address::new(address.user(), Host::parse(address.domain())?.to_string())?)
}

/// Makes `smtp://` require STARTTLS, except on this machine or with `?tls=none`. Left to itself,
/// lettre would send in the clear.
fn secured(url: &str) -> anyhow::Result<Url> {
    let mut url = Url::parse(url).context("--smtp-url looks like smtps://USER:PASSWORD@HOST")?;
    ensure!(matches!(url.scheme(), "smtp" | "smtps"), "--smtp-url must be smtp or smtps");
    let is_loopback = url.host_str().is_some_and(onceward_client::is_loopback);
    let tls = url.query_pairs().find(|(name, _)| name == "tls").map(|(_, tls)| tls.into_owned());
    match (url.scheme(), tls.as_deref()) {
        ("smtp", Some("none")) => url.set_query(None),
        ("smtp", None) if !is_loopback => url.set_query(Some("tls=required")),
        _ => {}
    }
    Ok(url)
}

/// A server's reply often repeats the address, so only its code is kept.
fn failure(error: smtp::Error) -> Failure {
    let Some(code) = error.status() else { return Failure::transient(error) };
    let cause = format!("the mail server answered {code}");
    // 55x refuses this message. Other errors, such as a wrong password, can be fixed.
    if (550..560).contains(&u16::from(code)) {
        Failure::permanent(cause)
    } else {
        Failure::transient(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::secured;

    #[test]
    fn mail_leaves_this_machine_in_the_clear_only_on_request() {
        for (given, used) in [
            ("smtp://mail.example.com", "smtp://mail.example.com?tls=required"),
            ("smtp://mail.example.com:25?tls=none", "smtp://mail.example.com:25"),
            ("smtps://mail.example.com", "smtps://mail.example.com"),
            ("smtp://127.0.0.1:2525", "smtp://127.0.0.1:2525"),
            ("smtp://localhost?tls=required", "smtp://localhost?tls=required"),
        ] {
            assert_eq!(secured(given).unwrap().as_str(), used);
        }
    }
}
