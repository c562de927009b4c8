//! Turns a gRPC call into a write for the engine, and its answer into a response.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use tokio::sync::OnceCell;
use tonic::{Code, Status, body::Body};

use super::{
    fingerprint,
    frame::Frame,
    handler::{self, Services},
    method::WriteMethod,
    outcome,
};
use crate::{
    engine::{
        Answer, Core, Ending, Engine, Handler, MetricLabel, Slot, Write, execute_or_replay,
        finish_if_dropped, group::Group, recovery_entries,
    },
    headers,
};

pub(super) type Identify = Box<dyn Fn(&Parts) -> Result<String, Status> + Send + Sync>;

pub(super) struct Limits {
    pub bytes: usize,
    pub fields: usize,
}

/// What a layer holds, whichever services it is applied to.
pub(super) struct Shared {
    pub engine: Engine,
    pub identify: Identify,
    pub limits: Limits,
    pub exempt: Vec<String>,
    /// By path. `None` is a read.
    pub methods: HashMap<String, Option<Arc<WriteMethod>>>,
}

/// The services that a layer has been applied to.
pub(super) struct Routes {
    pub layer: Arc<Shared>,
    pub services: Services,
    /// The writes that something inside the layer turns away if they have no metadata.
    intercepted: OnceCell<Vec<String>>,
}

impl Routes {
    /// Starts a task that probes the services and then has recovery resume their methods.
    pub fn start(layer: Arc<Shared>, services: Services) -> Arc<Self> {
        let routes = Arc::new(Self { layer, services, intercepted: OnceCell::new() });
        let starting = routes.clone();
        routes.core().tasks.spawn(async move { _ = starting.intercepted().await });
        routes
    }

    fn core(&self) -> &Arc<Core> {
        &self.layer.engine.0
    }

    pub async fn respond(
        self: &Arc<Self>,
        method: &Arc<WriteMethod>,
        request: Request<Body>,
    ) -> Response<Body> {
        match self.write(method, request).await {
            Ok(answer) => outcome::into_http(answer),
            Err(status) => {
                self.core().metrics.count(&method.operation.label, MetricLabel::Rejected);
                status.into_http()
            }
        }
    }

    /// An error means that the call was rejected before it reached the engine.
    async fn write(
        self: &Arc<Self>,
        method: &Arc<WriteMethod>,
        request: Request<Body>,
    ) -> Result<Answer, Status> {
        let (Shared { identify, limits, .. }, operation) = (&*self.layer, &method.operation);
        let (head, body) = request.into_parts();
        let caller = identify(&head)?;
        if self.intercepted().await.contains(&operation.name)
            && let Some(status) =
                Box::pin(handler::rejection_of_empty_call(self.services.clone(), head.clone()))
                    .await
        {
            return Err(status);
        }
        let key = headers::key(caller, &head.headers, method.is_key_optional)?;
        let frame = Frame::read(&head.headers, body, limits.bytes, |_| Ok(())).await?;
        let message = frame.message();
        let fingerprint = |name| fingerprint::of(name, &method.schema, &message, limits.fields);
        let fingerprints = operation.names().map(fingerprint).collect::<Result<_, _>>()?;

        let write = Write::new(key, operation.clone(), message, fingerprints);
        let call = Call {
            routes: self.clone(),
            method: method.clone(),
            head,
            frame,
            write: write.clone(),
        };
        let execution =
            async move { execute_or_replay(call.routes.core(), &call.write, &call).await };
        Ok(finish_if_dropped(write, Box::pin(execution)).await)
    }

    async fn intercepted(&self) -> &[String] {
        self.intercepted.get_or_init(|| Box::pin(self.probe())).await
    }

    /// Finds out which writes the services have, and registers those with recovery. Returns the
    /// ones that are intercepted.
    async fn probe(&self) -> Vec<String> {
        let core = self.core();
        let (mut intercepted, mut resumable) = (Vec::new(), Vec::new());
        for method in self.layer.methods.values().flatten() {
            let (services, head) =
                (self.services.clone(), handler::bare_head(&method.operation.name));
            match handler::rejection_of_empty_call(services.clone(), head.clone()).await {
                Some(status) if status.code() == Code::Unimplemented => continue,
                Some(_) => intercepted.push(method.operation.name.clone()),
                None => {}
            }
            let resume = move |slot, message: Bytes| {
                handler::call(services.clone(), head.clone(), Frame::new(&message), slot)
            };
            resumable.extend(recovery_entries(core, &method.operation, resume));
        }
        core.recovery.register(resumable);
        intercepted
    }
}

struct Call {
    routes: Arc<Routes>,
    method: Arc<WriteMethod>,
    head: Parts,
    frame: Frame,
    write: Arc<Write>,
}

impl Handler for Call {
    async fn call(&self, slot: Slot) -> Ending {
        handler::call(self.routes.services.clone(), self.head.clone(), self.frame.clone(), slot)
            .await
    }

    fn group(&self) -> Option<&Group> {
        self.method.group.as_ref()
    }

    fn is_retry(&self) -> bool {
        self.head.headers.contains_key("grpc-previous-rpc-attempts")
    }
}
