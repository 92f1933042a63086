//! The `drumlin` command.

/// Records are allocated on one thread and freed on another, which this allocator does cheaply.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    drumlin::cli::run()
}
