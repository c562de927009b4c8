//! The methods behind the layer, as the descriptors define them.

use std::{collections::HashMap, sync::Arc};

use prost_reflect::{
    DescriptorPool, MessageDescriptor, MethodDescriptor,
    prost_types::method_options::IdempotencyLevel,
};

use crate::engine::{Definition, SetupError, group::Group};

pub(super) struct WriteMethod {
    pub operation: Arc<Definition>,
    pub schema: MessageDescriptor,
    pub group: Option<Group>,
    pub is_key_optional: bool,
}

/// Each method by its path. `None` is a read.
pub(super) fn by_path(
    descriptors: &[u8],
    exempt: &[String],
) -> Result<HashMap<String, Option<MethodDescriptor>>, SetupError> {
    let descriptors = DescriptorPool::decode(descriptors)?;
    let mut methods = HashMap::new();
    for service in descriptors.services().filter(|s| !exempt.iter().any(|e| e == s.full_name())) {
        for method in service.methods() {
            let path = format!("/{}/{}", service.full_name(), method.name());
            let write = Some(method).filter(|method| !is_read(method));
            if write.as_ref().is_some_and(|m| m.is_client_streaming() || m.is_server_streaming()) {
                return Err(SetupError::StreamingWrite(path));
            }
            methods.insert(path, write);
        }
    }
    Ok(methods)
}

fn is_read(method: &MethodDescriptor) -> bool {
    let options = method.method_descriptor_proto().options.as_ref();
    options.is_some_and(|options| options.idempotency_level() == IdempotencyLevel::NoSideEffects)
}
