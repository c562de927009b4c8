//! The compiled protos.

use std::sync::LazyLock;

use prost_reflect::DescriptorPool;

/// Our services and messages, and the details of errors.
pub static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut pool = DescriptorPool::new();
    for files in [onceward_api::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET] {
        pool.decode_file_descriptor_set(files).expect("the build wrote them");
    }
    pool
});
