// Generates the client. protox reads the schema, so protoc need not be installed.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let schema = protox::compile(["guestwire/v1/process.proto"], ["../../proto"])?;
    tonic_prost_build::configure()
        .build_server(false)
        .compile_fds(schema)?;
    Ok(())
}
