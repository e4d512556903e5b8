fn main() -> std::process::ExitCode {
    agentp::cli::main()
}
