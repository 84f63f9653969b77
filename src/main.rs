//! The `windlass` command.

mod cli;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_arenas();
    windlass::source::init();
    cli::main()
}

/// glibc gives each thread a heap of its own, and each heap keeps the largest records that passed through it.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn limit_arenas() {
    // SAFETY: it takes no pointer, and no other thread exists yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 2) };
}
