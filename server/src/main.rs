//! The `onceward` binary.

use std::{env, io, process::ExitCode, thread};

use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator keeps freed memory for each thread. Callers who took the server to 350 MB on 4
/// threads took it to 550 MB on 16.
const MAX_THREADS: usize = 4;

fn main() -> ExitCode {
    return_freed_memory_soon();
    let run = || runtime()?.block_on(onceward::commands::run());
    run().unwrap_or_else(|error| {
        eprintln!("error: {}", onceward::commands::explain(&error));
        ExitCode::FAILURE
    })
}

/// mimalloc keeps freed memory for a second. Callers who filled every limit at once took the server
/// to 440 MB with that delay, and to 260 MB with 25 ms. With none, streams are a quarter slower.
fn return_freed_memory_soon() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 25);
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
