//! Sets the layer up, and refuses a set-up that could not keep the guarantee.

use std::{collections::HashMap, sync::Arc};

use http::request::Parts;
use prost::Name;
use prost_reflect::MethodDescriptor;
use sqlx::PgPool;
use tonic::Status;

use super::{
    batch::{BatchHandler, BatchResponse, PreparedHandler},
    grouping::Grouped,
    layer::IdempotencyLayer,
    method::{self, WriteMethod},
    outcome,
    routes::{Identify, Limits, Shared},
};
use crate::engine::{self, Core, Definition, SetupError, group::Group, prepared};

const STANDARD_SERVICES: [&str; 3] = [
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
];

/// Configures an [`IdempotencyLayer`] and its engine. [`engine::Builder`] lists every setting.
pub type Builder = engine::Builder<Settings>;

/// The part of a [`Builder`] that concerns gRPC.
pub struct Settings {
    descriptors: Vec<u8>,
    identify: Identify,
    limits: Limits,
    exempt: Vec<String>,
    optional_keys: Vec<String>,
    without_claim: Vec<String>,
    groups: Vec<GroupSetting>,
}

struct GroupSetting {
    path: String,
    signature: String,
    start: StartGroup,
}

type StartGroup = Box<dyn FnOnce(&Arc<Core>) -> Group + Send + Sync>;

impl IdempotencyLayer {
    /// Starts to configure a layer.
    ///
    /// `descriptors` is an encoded `FileDescriptorSet` of every service behind the layer.
    ///
    /// `caller` authenticates a write and says who sent it: it checks the credentials, or reads what
    /// an outer layer has put in the extensions. An error from it is the request's answer. Keys
    /// belong to that name, so it must stay the same through a change of credentials and never be
    /// reused.
    pub fn builder(
        pool: PgPool,
        descriptors: &[u8],
        caller: impl Fn(&Parts) -> Result<String, Status> + Send + Sync + 'static,
    ) -> Builder {
        let settings = Settings {
            descriptors: descriptors.to_vec(),
            identify: Box::new(caller),
            limits: Limits { bytes: 4 << 20, fields: 100_000 },
            exempt: STANDARD_SERVICES.map(String::from).into(),
            optional_keys: Vec::new(),
            without_claim: Vec::new(),
            groups: Vec::new(),
        };
        Builder::new(pool, settings)
    }
}

impl Builder {
    /// Serves the method at `path`, such as `/wallet.v1.Wallet/Deposit`, in groups.
    pub fn group<H: BatchHandler>(self, path: &str, handler: H) -> Self {
        self.add_group::<H>(path, Box::new(|core| Group::new(core, Grouped(handler))))
    }

    /// Serves the method at `path` in groups that are each one statement.
    pub fn group_prepared<H: PreparedHandler<Input: Sync>>(self, path: &str, handler: H) -> Self {
        self.add_group::<H>(path, Box::new(|core| prepared::group(core, Grouped(handler))))
    }

    fn add_group<H: BatchHandler>(mut self, path: &str, start: StartGroup) -> Self {
        let response = <H::Response as BatchResponse>::Message::full_name();
        let signature = signature(&H::Request::full_name(), &response);
        self.front_end.groups.push(GroupSetting { path: path.into(), signature, start });
        self
    }

    /// Lets every method of a service, such as `wallet.v1.Admin`, through without a key. Health and
    /// reflection are exempt already.
    pub fn exempt(mut self, service: &str) -> Self {
        self.front_end.exempt.push(service.into());
        self
    }

    /// Accepts calls of the method at `path` that have no key, while its callers are being moved
    /// over. Each such call is a new write, and its handler gets a claim as usual.
    pub fn optional_key(mut self, path: &str) -> Self {
        self.front_end.optional_keys.push(path.into());
        self
    }

    /// Lets the method at `path` succeed without taking its claim. Its answer is recorded, but
    /// whatever else it does may be repeated after a crash.
    pub fn without_claim(mut self, path: &str) -> Self {
        self.front_end.without_claim.push(path.into());
        self
    }

    /// The largest write, after decompression. The default is 4 MiB, like tonic's own. To go
    /// higher, raise each service's `max_decoding_message_size` too.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.front_end.limits.bytes = bytes;
        self
    }

    /// The most fields in a write, counting each list item and map entry at every depth; a packed
    /// list counts once. It bounds the memory that decoding takes. The default is 100,000.
    pub fn max_request_fields(mut self, fields: usize) -> Self {
        self.front_end.limits.fields = fields;
        self
    }

    /// Checks the set-up, [migrates](crate::migrate()) the engine's schema and starts key expiry.
    pub async fn build(self) -> Result<IdempotencyLayer, SetupError> {
        let methods = method::by_path(&self.front_end.descriptors, &self.front_end.exempt)?;
        let renamed = self.settings.renamed.iter().map(|(_, present)| present);
        self.front_end.check(&methods, renamed.filter(|name| name.starts_with('/')))?;

        let (engine, settings) = self.start().await?;
        let Settings { identify, limits, exempt, optional_keys, without_claim, groups, .. } =
            settings;
        let mut groups: HashMap<_, _> =
            groups.into_iter().map(|g| (g.path, (g.start)(&engine.0))).collect();
        let mut describe = |path: &String, method: MethodDescriptor| {
            let operation = Definition::new(&engine.0.settings, path, outcome::record_refusal);
            WriteMethod {
                operation: Arc::new(Definition {
                    must_take_claim: !without_claim.contains(path),
                    ..operation
                }),
                schema: method.input(),
                group: groups.remove(path),
                is_key_optional: optional_keys.contains(path),
            }
        };
        let methods = methods.into_iter().map(|(path, method)| {
            let method = method.map(|method| Arc::new(describe(&path, method)));
            (path, method)
        });
        let methods = methods.collect();
        Ok(IdempotencyLayer(Arc::new(Shared { engine, identify, limits, exempt, methods })))
    }
}

impl Settings {
    fn check<'a>(
        &'a self,
        methods: &HashMap<String, Option<MethodDescriptor>>,
        renamed: impl Iterator<Item = &'a String>,
    ) -> Result<(), SetupError> {
        let write = |path: &String| methods.get(path).and_then(Option::as_ref);
        for (position, GroupSetting { path, signature: found, .. }) in
            self.groups.iter().enumerate()
        {
            let is_first = self.groups[..position].iter().all(|earlier| earlier.path != *path);
            let method = write(path)
                .filter(|_| is_first)
                .ok_or_else(|| SetupError::NotGroupable(path.clone()))?;
            let expected = signature(method.input().full_name(), method.output().full_name());
            if *found != expected {
                return Err(SetupError::WrongTypes {
                    method: path.clone(),
                    expected,
                    found: found.clone(),
                });
            }
        }
        let mut named = self.optional_keys.iter().chain(&self.without_claim).chain(renamed);
        match named.find(|path| write(path).is_none()) {
            Some(path) => Err(SetupError::NotAWrite(path.clone())),
            None if methods.is_empty() => Err(SetupError::NoMethods),
            None => Ok(()),
        }
    }
}

fn signature(request: &str, response: &str) -> String {
    format!("{request} -> {response}")
}
