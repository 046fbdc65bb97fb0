//! The `holdfast` command.

fn main() -> std::process::ExitCode {
    holdfast::Program::new().main()
}
