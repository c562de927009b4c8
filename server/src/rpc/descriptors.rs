//! The compiled protos.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, MethodDescriptor};

/// Our services and messages, and the details of errors.
pub static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut pool = DescriptorPool::new();
    for files in [onceward_api::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET] {
        pool.decode_file_descriptor_set(files).expect("the build wrote them");
    }
    pool
});

/// The methods of every service, in the order of the protos.
pub fn methods() -> impl Iterator<Item = MethodDescriptor> {
    DESCRIPTORS.services().flat_map(|service| Vec::from_iter(service.methods()))
}
