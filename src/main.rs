//! The `holdfast` command.

fn main() -> std::process::ExitCode {
    holdfast::main()
}
