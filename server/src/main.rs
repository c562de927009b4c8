//! The `onceward` binary.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    onceward::commands::run().await.unwrap_or_else(|error| {
        eprintln!("error: {}", onceward::commands::explain(&error));
        ExitCode::FAILURE
    })
}
