//! The messages and gRPC clients of Onceward, generated from its protos.
//!
//! The clients here send each call once. `onceward-client` wraps them with idempotency keys,
//! retries and streams that resume.

/// The package `onceward.v1`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("onceward.v1");
}

/// An encoded `FileDescriptorSet` of the protos and their imports, with comments and options.
pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The SQL migrations of the service's schema.
#[cfg(feature = "server")]
pub static MIGRATIONS: include_dir::Dir<'static> =
    include_dir::include_dir!("$CARGO_MANIFEST_DIR/migrations");
