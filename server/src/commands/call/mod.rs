//! `onceward call`

mod dynamic;

use std::{
    io::{self, Read},
    process::ExitCode,
};

use anyhow::{Context, anyhow, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use futures_util::TryStreamExt;
use onceward_client::{Client, Error};
use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor};
use tonic_types::StatusExt;
use uuid::Uuid;

use super::{output, remote::Remote};
use crate::rpc::{
    descriptors::{self, DESCRIPTORS},
    json,
    methods::Method,
};

/// Room for the largest request, however it is escaped and indented.
const MAX_INPUT_BYTES: u64 = 32 << 20;

const REPLAYED: &str = "Replayed: this is the answer that was recorded under that key";

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  onceward call ListOrders
  onceward call GetPost '{"slug": "hello"}'
  onceward call CreateOrder - --key checkout-17 < order.json"#)]
pub struct Args {
    /// The method to call
    #[arg(value_parser = method_parser(), ignore_case = true)]
    method: &'static Method,

    /// The request, or - to read it from standard input
    #[arg(default_value = "{}")]
    json: String,

    /// A write's idempotency key. Under one key, it takes effect once [default: a new one]
    #[arg(long)]
    key: Option<String>,

    #[command(flatten)]
    remote: Remote,
}

pub async fn run(Args { method, json, key, remote }: Args) -> anyhow::Result<ExitCode> {
    let json = if json == "-" { read_input()? } else { json };
    let request = parse(method, &json)?;
    let client = remote.client()?;
    let Err(error) = call(&client, method, request, key).await else {
        return Ok(ExitCode::SUCCESS);
    };
    eprintln!("error: {}", describe(&error.downcast()?));
    Ok(ExitCode::FAILURE)
}

async fn call(
    client: &Client,
    method: &'static Method,
    request: DynamicMessage,
    key: Option<String>,
) -> anyhow::Result<()> {
    if method.descriptor.is_server_streaming() {
        return stream_posts(client, &request).await;
    }
    let send = move |channel, request| dynamic::unary(channel, method, request);
    let response = if method.takes_key {
        // Shown first, so that a call that is interrupted can be repeated.
        let key = key.unwrap_or_else(|| {
            let key = Uuid::now_v7().to_string();
            eprintln!("Using the key {key}");
            key
        });
        let reply = client.write(request, send).key(key).await?;
        if reply.replayed {
            eprintln!("{REPLAYED}");
        }
        reply.message
    } else {
        client.read(request, send).await?
    };
    Ok(output::print(serde_json::to_string_pretty(&response)?)?)
}

/// Prints a post on each line. This is the API's one stream, and the client can resume it.
async fn stream_posts(client: &Client, request: &DynamicMessage) -> anyhow::Result<()> {
    let post = DESCRIPTORS.get_message_by_name("onceward.v1.Post").context("no Post")?;
    let mut posts = client.stream_posts(request.transcode_to()?);
    while let Some(next) = posts.try_next().await? {
        let next = DynamicMessage::decode(post.clone(), &*next.encode_to_vec())?;
        if !output::print_while_read(serde_json::to_string(&next)?)? {
            break;
        }
    }
    Ok(())
}

/// Takes `GetPost`, `BlogService/GetPost` or `onceward.v1.BlogService/GetPost`.
fn method_parser() -> impl TypedValueParser<Value = &'static Method> {
    let names = |method: &MethodDescriptor| {
        let (name, service) = (method.name(), method.parent_service());
        let longer = [service.name(), service.full_name()].map(|it| format!("{it}/{name}"));
        PossibleValue::new(name.to_owned()).aliases(longer)
    };
    PossibleValuesParser::new(descriptors::methods().map(|method| names(&method))).try_map(
        move |given| {
            let method = descriptors::methods().find(|method| names(method).matches(&given, true));
            method.as_ref().and_then(Method::of).ok_or("no such method")
        },
    )
}

fn read_input() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes);
    let size = read.context("cannot read standard input")? as u64;
    ensure!(size <= MAX_INPUT_BYTES, "standard input is over 32 MiB, and a request has at most 4");
    // This heeds a byte order mark, which Windows puts before UTF-8 and UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "standard input is not UTF-8");
    Ok(text.into_owned())
}

fn parse(method: &Method, json: &str) -> anyhow::Result<DynamicMessage> {
    ensure!(
        json.trim_start().starts_with('{'),
        "the request must be a JSON object. To read it from a file, write `- < FILE`"
    );
    let request = json::parse(&method.input, json.as_bytes());
    let request = request.map_err(|status| anyhow!(output::printable(status.message())))?;
    Ok(DynamicMessage::decode(method.descriptor.input(), request)?)
}

/// The message and reason, a line for each fact that came with them, and what to do next.
fn describe(error: &Error) -> String {
    let mut lines = vec![error.to_string()];
    let facts = error.status().get_details_error_info().map(|info| info.metadata);
    lines.extend(facts.iter().flatten().map(|(name, value)| format!("  {name}: {value}")));
    lines[1..].sort();
    match error.key() {
        Some(_) if error.outcome_unknown() => {
            lines.push("To retry, repeat this command with --key and that key".into());
        }
        Some(_) if error.replayed() => {
            lines.push(REPLAYED.into());
        }
        _ => {}
    }
    lines.iter().map(|line| output::printable(line)).collect::<Vec<_>>().join("\n")
}
