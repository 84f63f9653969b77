//! The `windlass` command.

mod cli;

fn main() -> std::process::ExitCode {
    windlass::source::init();
    cli::main()
}
