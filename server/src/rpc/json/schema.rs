//! What translating a message needs from its descriptor, looked up once.

use prost_reflect::{FieldDescriptor, MessageDescriptor};

/// The fields of `google.protobuf.Value`.
pub(super) mod value {
    pub const NULL: u32 = 1;
    pub const NUMBER: u32 = 2;
    pub const STRING: u32 = 3;
    pub const BOOL: u32 = 4;
    pub const STRUCT: u32 = 5;
    pub const LIST: u32 = 6;
}

/// How one type of message is written in JSON.
pub struct Schema {
    pub(super) descriptor: MessageDescriptor,
    pub(super) form: Form,
}

pub(super) enum Form {
    /// At most 64 fields, so that a set of them fits a `u64`.
    Object(Vec<Field>),
    Timestamp,
    FieldMask,
    Struct,
    /// Left to prost-reflect.
    Other,
}

pub(super) struct Field {
    pub number: u32,
    pub name: String,
    pub json_name: String,
    pub kind: Kind,
    pub is_list: bool,
    /// The name of its oneof.
    pub oneof: Option<String>,
}

pub(super) enum Kind {
    String,
    Bool,
    Int32,
    Int64,
    Enum(Vec<(i32, String)>),
    StringMap,
    Message(Schema),
}

impl Schema {
    pub fn new(descriptor: MessageDescriptor) -> Self {
        Self::inside(&[], descriptor)
    }

    fn inside(parents: &[&MessageDescriptor], descriptor: MessageDescriptor) -> Self {
        let form = match descriptor.full_name().strip_prefix("google.protobuf.") {
            Some("Timestamp") => Form::Timestamp,
            Some("FieldMask") => Form::FieldMask,
            Some("Struct") => Form::Struct,
            Some(_) => Form::Other,
            None if parents.contains(&&descriptor) || descriptor.fields().len() > 64 => Form::Other,
            None => {
                let parents = [parents, &[&descriptor]].concat();
                let fields = descriptor.fields().map(|field| Field::new(&parents, &field));
                fields.collect::<Option<_>>().map_or(Form::Other, Form::Object)
            }
        };
        Self { descriptor, form }
    }
}

impl Field {
    /// `None` for a type that no [`Kind`] covers.
    fn new(parents: &[&MessageDescriptor], field: &FieldDescriptor) -> Option<Self> {
        use prost_reflect::Kind as Proto;
        let kind = match field.kind() {
            Proto::String => Kind::String,
            Proto::Message(entry) if field.is_map() => entry
                .fields()
                .all(|part| part.kind() == Proto::String)
                .then_some(Kind::StringMap)?,
            // To this type alone, `null` is a value.
            Proto::Message(message) if message.full_name() == "google.protobuf.Value" => None?,
            Proto::Message(message) => Kind::Message(Schema::inside(parents, message)),
            _ if field.is_list() => None?,
            Proto::Bool => Kind::Bool,
            Proto::Int32 => Kind::Int32,
            Proto::Int64 => Kind::Int64,
            Proto::Enum(values) => {
                Kind::Enum(values.values().map(|it| (it.number(), it.name().into())).collect())
            }
            _ => None?,
        };
        Some(Self {
            number: field.number(),
            name: field.name().into(),
            json_name: field.json_name().into(),
            kind,
            is_list: field.is_list(),
            oneof: field.containing_oneof().map(|oneof| oneof.name().into()),
        })
    }
}
