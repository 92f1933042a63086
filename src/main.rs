//! The `drumlin` command.

fn main() -> std::process::ExitCode {
    drumlin::cli::run()
}
