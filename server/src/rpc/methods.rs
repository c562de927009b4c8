//! What the protos say about each method.

use std::{collections::HashMap, sync::LazyLock};

use prost_reflect::MethodDescriptor;
use prost_types::method_options::IdempotencyLevel;

use super::{
    descriptors::{self, DESCRIPTORS},
    json::Schema,
    scope::Scope,
};

static METHODS: LazyLock<HashMap<String, Method>> = LazyLock::new(|| {
    descriptors::methods().map(|method| (path(&method), Method::new(method))).collect()
});

pub struct Method {
    /// Such as `onceward.v1.BlogService/GetPost`.
    pub name: String,
    pub descriptor: MethodDescriptor,
    pub input: Schema,
    pub output: Schema,
    pub writes: bool,
    /// False for a read, and for a write that is idempotent without a key.
    pub takes_key: bool,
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

    pub fn of(descriptor: &MethodDescriptor) -> Option<&'static Self> {
        Self::at(&path(descriptor))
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
            name: path(&descriptor).split_off(1),
            input: Schema::new(descriptor.input()),
            output: Schema::new(descriptor.output()),
            writes: options.idempotency_level() != IdempotencyLevel::NoSideEffects,
            takes_key: options.idempotency_level() == IdempotencyLevel::IdempotencyUnknown,
            access,
            descriptor,
        }
    }
}

fn path(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}
