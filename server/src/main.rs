//! The `onceward` binary.

use std::{
    env,
    ffi::{c_int, c_long},
    io,
    process::ExitCode,
    thread,
};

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
#[expect(unsafe_code, reason = "the mimalloc crate does not wrap this option")]
fn return_freed_memory_soon() {
    /// `mi_option_purge_delay` in mimalloc.h.
    const PURGE_DELAY: c_int = 15;
    unsafe extern "C" {
        fn mi_option_set_default(option: c_int, value: c_long);
    }
    // SAFETY: it stores a number, and no other thread has been started.
    unsafe { mi_option_set_default(PURGE_DELAY, 25) }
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
