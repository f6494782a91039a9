fn main() -> std::process::ExitCode {
    tenant_replicator::main()
}
