use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=wallet.proto");
    let mut protos = protox::Compiler::new(["."])?;
    protos.include_imports(true).include_source_info(true).open_file("wallet.proto")?;

    // The layer needs two things: the descriptors, and type names for a grouped method.
    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("wallet.bin"), protos.encode_file_descriptor_set())?;
    let mut messages = prost_build::Config::new();
    messages.enable_type_names();

    let services = tonic_prost_build::configure().build_transport(false);
    Ok(services.compile_fds_with_config(protos.file_descriptor_set(), messages)?)
}
