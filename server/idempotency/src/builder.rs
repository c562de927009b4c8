//! Sets the layer up, and refuses a set-up that could not keep the guarantee.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::request::Parts;
use onceward_support::ConnectionCache;
use prost::Name;
use prost_reflect::{
    DescriptorPool, MethodDescriptor, prost_types::method_options::IdempotencyLevel,
};
use sqlx::PgPool;
use tonic::Status;

use crate::{
    batch::BatchHandler,
    expiry,
    group::Group,
    layer::{Core, IdempotencyLayer, Identify, WriteMethod},
    metrics::Metrics,
    migrate::migrate,
};

const STANDARD_SERVICES: [&str; 3] = [
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
];

/// As good as for ever, and short enough to add to a time.
pub(crate) const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Why the layer could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The descriptors do not decode.
    #[error("the descriptors are not an encoded FileDescriptorSet with all its imports")]
    Descriptors(#[from] prost_reflect::DescriptorError),
    /// The descriptors hold no method for the layer to stand in front of.
    #[error("the descriptors define no method outside the exempt services")]
    NoMethods,
    /// A streaming method is not marked as a read.
    #[error(
        "{0} streams, so it cannot be recorded: mark it `option idempotency_level = \
         NO_SIDE_EFFECTS`, or exempt its service"
    )]
    StreamingWrite(String),
    /// A grouped method is not a write in the descriptors, or was grouped twice.
    #[error("cannot group {0}: name each write once, as /package.Service/Method")]
    NotGroupable(String),
    /// A batch handler's messages are not its method's.
    #[error("the batch handler for {method} serves {found}, but the method is {expected}")]
    WrongTypes {
        /// The method's path.
        method: String,
        /// The method's messages.
        expected: String,
        /// The handler's messages.
        found: String,
    },
    /// A duration is too short or too long to work.
    #[error("the {0} must be between 100 milliseconds and 100 years")]
    Duration(&'static str),
    /// The layer's tables could not be checked or created.
    #[error("could not migrate the schema onceward_idempotency")]
    Database(#[from] sqlx::Error),
}

pub(crate) struct Settings {
    pub retention: Duration,
    pub lease: Duration,
    pub wait: Duration,
    pub max_request_bytes: usize,
    pub max_request_fields: usize,
    pub realm: String,
    pub exempt: Vec<String>,
    pub after_commit: Box<dyn Fn() + Send + Sync>,
}

struct Grouped {
    path: String,
    signature: String,
    group: Group,
}

/// Configures an [`IdempotencyLayer`].
#[must_use]
pub struct Builder {
    pool: PgPool,
    descriptors: Vec<u8>,
    identify: Identify,
    groups: Vec<Grouped>,
    settings: Settings,
}

impl IdempotencyLayer {
    /// Starts to configure a layer.
    ///
    /// `descriptors` is an encoded `FileDescriptorSet` of every service behind the layer. `caller`
    /// says who sent a write, usually from an extension that authentication has set. Keys belong to
    /// that name, so it must stay the same through a change of credentials and never be reused. An
    /// error from it is the request's answer.
    pub fn builder(
        pool: PgPool,
        descriptors: &[u8],
        caller: impl Fn(&Parts) -> Result<String, Status> + Send + Sync + 'static,
    ) -> Builder {
        Builder {
            pool,
            descriptors: descriptors.to_vec(),
            identify: Box::new(caller),
            groups: Vec::new(),
            settings: Settings {
                retention: Duration::from_secs(7 * 24 * 3600),
                lease: Duration::from_secs(30),
                wait: Duration::from_secs(2),
                max_request_bytes: 4 << 20,
                max_request_fields: 100_000,
                realm: String::new(),
                exempt: STANDARD_SERVICES.map(String::from).into(),
                after_commit: Box::new(|| {}),
            },
        }
    }
}

impl Builder {
    /// Serves the method at `path`, such as `/wallet.v1.Wallet/Deposit`, in groups.
    pub fn group<H: BatchHandler>(mut self, path: &str, handler: H) -> Self {
        let signature = signature(&H::Request::full_name(), &H::Response::full_name());
        self.groups.push(Grouped { path: path.into(), signature, group: Group::new(handler) });
        self
    }

    /// Lets every method of a service, such as `wallet.v1.Admin`, through without a key. Health and
    /// reflection are exempt already.
    pub fn exempt(mut self, service: &str) -> Self {
        self.settings.exempt.push(service.into());
        self
    }

    /// How long a key is kept after it finishes. The default is 7 days.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// How long a silent worker keeps its key after a checkpoint. The default is 30 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long a request waits for a running twin before it gets `REQUEST_IN_PROGRESS`. The
    /// default is 2 seconds.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.settings.wait = wait.min(CENTURY);
        self
    }

    /// The largest write, after decompression. The default is 4 MiB, like tonic's own. To go
    /// higher, raise each service's `max_decoding_message_size` too.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_request_bytes = bytes;
        self
    }

    /// The most fields in a write, counting each list item and map entry at every depth; a packed
    /// list counts once. It bounds the memory that decoding takes. The default is 100,000.
    pub fn max_request_fields(mut self, fields: usize) -> Self {
        self.settings.max_request_fields = fields;
        self
    }

    /// Names the outside systems that this replica talks to, such as a payment provider's account.
    /// A checkpoint is resumed only by a replica in the realm that made it.
    pub fn realm(mut self, realm: impl Into<String>) -> Self {
        self.settings.realm = realm.into();
        self
    }

    /// Calls `hook` after each commit of a handler's work, for example to wake an outbox. It must
    /// return at once.
    pub fn after_commit(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.settings.after_commit = Box::new(hook);
        self
    }

    /// Checks the set-up, [migrates](crate::migrate()) the layer's schema and starts key expiry.
    pub async fn build(self) -> Result<IdempotencyLayer, SetupError> {
        let Self { pool, descriptors, identify, groups, settings } = self;
        let workable = Duration::from_millis(100)..=CENTURY;
        for (name, duration) in [("retention", settings.retention), ("lease", settings.lease)] {
            if !workable.contains(&duration) {
                return Err(SetupError::Duration(name));
            }
        }
        let methods = methods(&DescriptorPool::decode(&*descriptors)?, &settings.exempt, groups)?;
        migrate(&mut *pool.acquire().await?).await?;

        let (twins, tasks, stop) = Default::default();
        let (shelf, metrics) = (ConnectionCache::new(pool.clone()), Metrics::new());
        let core = Arc::new(Core {
            pool,
            shelf,
            settings,
            identify,
            methods,
            twins,
            tasks,
            stop,
            metrics,
        });
        core.tasks.spawn(expiry::run(core.clone()));
        Ok(IdempotencyLayer { core })
    }
}

fn methods(
    descriptors: &DescriptorPool,
    exempt: &[String],
    mut groups: Vec<Grouped>,
) -> Result<HashMap<String, Option<WriteMethod>>, SetupError> {
    let mut methods = HashMap::new();
    for service in descriptors.services().filter(|s| !exempt.iter().any(|e| e == s.full_name())) {
        for method in service.methods() {
            let path = format!("/{}/{}", service.full_name(), method.name());
            let write = (!is_read(&method)).then(|| write_method(&method, &path, &mut groups));
            methods.insert(path, write.transpose()?);
        }
    }
    match groups.pop() {
        Some(unmatched) => Err(SetupError::NotGroupable(unmatched.path)),
        None if methods.is_empty() => Err(SetupError::NoMethods),
        None => Ok(methods),
    }
}

fn is_read(method: &MethodDescriptor) -> bool {
    let options = method.method_descriptor_proto().options.as_ref();
    options.is_some_and(|options| options.idempotency_level() == IdempotencyLevel::NoSideEffects)
}

/// Describes a write, and takes its batch handler out of `groups` if it has one.
fn write_method(
    method: &MethodDescriptor,
    path: &str,
    groups: &mut Vec<Grouped>,
) -> Result<WriteMethod, SetupError> {
    if method.is_client_streaming() || method.is_server_streaming() {
        return Err(SetupError::StreamingWrite(path.into()));
    }
    let expected = signature(method.input().full_name(), method.output().full_name());
    let group = match groups.iter().position(|g| g.path == path).map(|at| groups.remove(at)) {
        Some(Grouped { signature: found, .. }) if found != expected => {
            return Err(SetupError::WrongTypes { method: path.into(), expected, found });
        }
        grouped => grouped.map(|grouped| grouped.group),
    };
    Ok(WriteMethod { path: path.into(), schema: method.input(), group })
}

fn signature(request: &str, response: &str) -> String {
    format!("{request} -> {response}")
}
