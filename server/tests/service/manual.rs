//! The manual against the product. Tests that need curl, grpcurl and jq are run by `.ci/run`, or with
//! `cargo test --test service manual:: -- --ignored`.

mod page;

use std::{fs, path::Path};

use onceward::rpc::descriptors::DESCRIPTORS;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::harness::*;

/// In the order in which a reader would paste them, into one server.
const PAGES: [&str; 6] = [
    "README.md",
    "docs/api.md",
    "docs/http.md",
    "docs/blog.md",
    "docs/orders.md",
    "docs/errors.md",
];
const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap()
}

async fn serve_locally() -> (Server, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Server::start(&["--data-dir", folder.path().to_str().unwrap()], &[], "").await, folder)
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn every_call_in_the_manual_gets_the_answer_that_is_shown() {
    let (mut server, folder) = serve_locally().await;
    let token = fs::read_to_string(folder.path().join("token")).unwrap();

    let mut wrong = Vec::new();
    for name in PAGES {
        let examples = page::examples(&read(name));
        assert!(!examples.is_empty(), "{name} has no call");
        let pasted = page::paste(&examples, server.address, token.trim()).await;
        for (example, pasted) in examples.iter().zip(pasted) {
            if !example.accepts(&pasted) {
                let (commands, answer) = (example.commands.join("\n"), &example.answer);
                wrong.push(format!("{name}:\n{commands}\n{answer}\nbut got:\n{}", pasted.output));
            }
        }
    }

    server.stop().await;
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn the_calls_that_a_local_server_prints_replay_each_other() {
    let (mut server, _folder) = serve_locally().await;
    let is_printed = async || server.stdout().matches("/CreatePost").count() == 2;
    eventually("both calls are printed", is_printed).await;
    let [curl, grpcurl] = page::calls(&server.stdout()).try_into().unwrap();

    let first = run(page::shell().arg(&curl)).await.success();
    let replayed = "idempotent-replayed: true";
    assert!(!first.contains(replayed) && first.contains("Hello, once"), "{first}");
    let post: serde_json::Value = serde_json::from_str(first.lines().last().unwrap()).unwrap();
    for call in [grpcurl, curl] {
        let again = run(page::shell().arg(call)).await.success();
        assert!(again.contains(replayed) && again.contains(&post["id"].to_string()), "{again}");
    }
    server.stop().await;
}

#[test]
fn every_rpc_has_an_example_and_its_scope_is_listed() {
    let examples = PAGES.map(|name| page::examples(&read(name)));
    let commands: Vec<_> = examples.iter().flatten().flat_map(|it| &it.commands).collect();
    let scope = DESCRIPTORS.get_extension_by_name("onceward.v1.scope").unwrap();
    let api = read("docs/api.md");

    for method in DESCRIPTORS.services().flat_map(|it| it.methods().collect::<Vec<_>>()) {
        let path = format!("{}/{}", method.parent_service().full_name(), method.name());
        let mut words = commands.iter().flat_map(|command| command.split_whitespace());
        assert!(words.any(|word| word == path), "{path} has no example");

        let row = match method.options().get_extension(&scope).as_str().unwrap() {
            "any" => "| Any |".to_owned(),
            scope => format!("| `{scope}` |"),
        };
        let row = api.lines().find(|line| line.starts_with(&row)).unwrap_or_default();
        assert!(row.contains(method.name()), "{path} is not listed under its scope");
    }
}

#[test]
fn every_reason_is_in_the_catalogue_with_its_code() {
    let files = ["server/src", "server/idempotency/src"]
        .into_iter()
        .flat_map(|folder| WalkDir::new(Path::new(CHECKOUT).join(folder)))
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    let source: String = files.map(read).collect();
    // `FailedPrecondition` in the code is `FAILED_PRECONDITION` on the page.
    let plain = |text: &str| text.replace('_', "").to_lowercase();
    let catalogue = plain(&read("docs/errors.md"));

    let definitions: Vec<_> = source.split("Reason(Code::").skip(1).collect();
    assert!(!definitions.is_empty());
    for definition in definitions {
        let (code, rest) = definition.split_once(", \"").unwrap();
        let row = format!("| `{}` | {code} |", rest.split_once('"').unwrap().0);
        assert!(catalogue.contains(&plain(&row)), "docs/errors.md has no row {row}");
    }
}

#[test]
fn the_service_config_covers_every_service() {
    let config: serde_json::Value =
        serde_json::from_str(&read("proto/service_config.json")).unwrap();
    let names = config["methodConfig"][0]["name"].as_array().unwrap();

    for service in DESCRIPTORS.services() {
        let name = serde_json::json!({ "service": service.full_name() });
        assert!(names.contains(&name), "{name} is missing");
    }
}
