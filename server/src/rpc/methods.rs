//! What the protos say about each method.

use std::{collections::HashMap, sync::LazyLock};

use prost_reflect::MethodDescriptor;
use prost_types::method_options::IdempotencyLevel;

pub use super::descriptors::DESCRIPTORS;
use super::{json::Schema, scope::Scope};

static METHODS: LazyLock<HashMap<String, Method>> = LazyLock::new(|| {
    let methods = DESCRIPTORS.services().flat_map(|service| service.methods().collect::<Vec<_>>());
    methods.map(Method::new).map(|method| (format!("/{}", method.name), method)).collect()
});

pub struct Method {
    /// Such as `onceward.v1.BlogService/GetPost`.
    pub name: String,
    pub descriptor: MethodDescriptor,
    pub input: Schema,
    pub output: Schema,
    pub writes: bool,
    pub access: Access,
}

/// Who may call a method.
pub enum Access {
    AnyClient,
    Scope(Scope),
    Nobody,
}

impl Method {
    pub fn at(path: &str) -> Option<&'static Self> {
        METHODS.get(path)
    }

    fn new(descriptor: MethodDescriptor) -> Self {
        let option = DESCRIPTORS.get_extension_by_name("onceward.v1.scope");
        let scope = option.map(|option| descriptor.options().get_extension(&option).into_owned());
        let access = match scope.as_ref().and_then(|scope| scope.as_str()).unwrap_or_default() {
            "any" => Access::AnyClient,
            name => Scope::named(name).map_or(Access::Nobody, Access::Scope),
        };
        let options = descriptor.method_descriptor_proto().options.clone().unwrap_or_default();
        Self {
            name: format!("{}/{}", descriptor.parent_service().full_name(), descriptor.name()),
            input: Schema::new(descriptor.input()),
            output: Schema::new(descriptor.output()),
            writes: options.idempotency_level() != IdempotencyLevel::NoSideEffects,
            access,
            descriptor,
        }
    }
}
