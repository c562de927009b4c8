//! The `onceward` binary.

use std::{env, io, process::ExitCode, thread};

use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator keeps freed memory for each thread. Callers who took the server to 350 MB on 4
/// threads took it to 550 MB on 16.
const MAX_THREADS: usize = 4;

fn main() -> ExitCode {
    let run = || runtime()?.block_on(onceward::commands::run());
    run().unwrap_or_else(|error| {
        eprintln!("error: {}", onceward::commands::explain(&error));
        ExitCode::FAILURE
    })
}

fn runtime() -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    if env::var_os("TOKIO_WORKER_THREADS").is_none() {
        builder.worker_threads(
            thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS),
        );
    }
    builder.enable_all().build()
}
