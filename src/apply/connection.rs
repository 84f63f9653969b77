//! The way to an engine, and to its cluster if there is one.

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::Failure;
use super::ledger::Shelf;
use crate::cluster::{Cluster, LockOptions};
use crate::release::Engine;
use crate::sandbox::Sandbox;
use crate::tiller::{Address, Route, Store, Tiller, TlsOptions};

/// Where a real Tiller is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TillerOptions {
    /// Its host. Without one, a ready Tiller pod is looked for.
    pub host: Option<String>,
    /// Its port, on the host or in the pod.
    pub port: u16,
    /// More Tillers beside `host`. They get releases to write once they have shown that they share its store.
    pub replicas: Vec<Address>,
    /// Whether its records may be read from Kubernetes, which is much faster than asking it.
    pub store_reads: bool,
    /// The namespace of its pods and its records.
    pub namespace: String,
    /// The label selector of its pods.
    pub pod_labels: String,
    /// How to secure the connection, if at all.
    pub tls: Option<TlsOptions>,
    /// How the cluster's lock is taken and held.
    pub lock: LockOptions,
}

impl Default for TillerOptions {
    fn default() -> Self {
        let (namespace, pod_labels) = ("kube-system".into(), "app=helm,name=tiller".into());
        Self {
            host: None,
            port: 44134,
            replicas: Vec::new(),
            store_reads: true,
            namespace,
            pod_labels,
            tls: None,
            lock: LockOptions::default(),
        }
    }
}

/// An open connection. Clones share it.
#[derive(Clone)]
pub struct Connection {
    pub(super) engine: Arc<dyn Engine>,
    pub(super) cluster: Option<Cluster>,
    pub(super) lock: LockOptions,
    pub(super) shelf: Shelf,
    /// Stops the embedded server with the last clone.
    _sandbox: Option<Arc<DropGuard>>,
}

async fn engine(mut routes: Vec<Route>, store: Store, store_reads: bool) -> Result<Arc<dyn Engine>, Failure> {
    Ok(Arc::new(Tiller::connect(routes.remove(0), routes, store, store_reads).await.map_err(Failure::new)?))
}

impl Connection {
    /// Connects to a Tiller. Without `cluster` there is no lock, no resource wait and no pre-upgrade action.
    pub async fn tiller(options: &TillerOptions, cluster: Option<Cluster>) -> Result<Self, Failure> {
        let TillerOptions { host, port, replicas, store_reads, namespace, pod_labels, tls, lock } = options.clone();
        let routes = match (host, &cluster) {
            (Some(host), _) => Route::to_hosts(Address { host, port }, replicas, tls.as_ref()),
            (None, Some(cluster)) => {
                let dials = cluster.find_tillers(&namespace, &pod_labels, port).await.map_err(Failure::new)?;
                dials.into_iter().map(|dial| Route { dial, tls: tls.clone() }).collect()
            }
            (None, None) => {
                return Err(Failure::of(
                    super::Cause::Usage,
                    "without Kubernetes access, Tiller's address is needed: pass --tiller-host",
                ));
            }
        };
        let shelf = cluster.clone().map_or(Shelf::Nowhere, |cluster| Shelf::Cluster(cluster, namespace.clone()));
        let store = cluster.clone().map_or(Store::Unreachable, |cluster| Store::Cluster(cluster, namespace));
        Ok(Self { engine: engine(routes, store, store_reads).await?, cluster, lock, shelf, _sandbox: None })
    }

    /// Starts the embedded Tiller on a loopback port, with its releases in `folder`. It touches no cluster.
    pub async fn sandbox(folder: &Path) -> Result<Self, Failure> {
        let sandbox = Sandbox::open(folder).map_err(Failure::new)?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.map_err(Failure::new)?;
        let address = Address { host: "127.0.0.1".into(), port: listener.local_addr().map_err(Failure::new)?.port() };
        let stop = CancellationToken::new();
        tokio::spawn(sandbox.clone().serve(listener, stop.clone().cancelled_owned()));
        let guard = Arc::new(stop.drop_guard());
        let engine =
            engine(Route::to_hosts(address, Vec::new(), None), Store::Sandbox(sandbox, folder.into()), false).await?;
        let shelf = Shelf::Folder(folder.into());
        Ok(Self { engine, cluster: None, lock: LockOptions::default(), shelf, _sandbox: Some(guard) })
    }

    /// The engine's version, such as `v2.17.0`.
    pub fn version(&self) -> &str {
        self.engine.version()
    }

    /// Whether the other end is the embedded Tiller, which renders no template and creates no object.
    pub fn is_sandbox(&self) -> bool {
        !self.engine.renders()
    }

    /// Reads an `ArmadaChart` object as the text of an `armada/Chart/v2` document.
    pub async fn armada_chart(&self, namespace: &str, name: &str) -> Result<String, Failure> {
        let cluster =
            self.cluster.as_ref().ok_or_else(|| Failure::new("a `kube:` reference needs Kubernetes access"))?;
        let id =
            crate::release::ObjectId { kind: "ArmadaChart".into(), namespace: namespace.into(), name: name.into() };
        let object = cluster.get_object("armada.airshipit.org/v1alpha1", &id).await.map_err(Failure::new)?;
        let mut data = object.ok_or_else(|| Failure::new(format!("there is no {id}")))?["spec"].take();
        // The CRD cannot give one field two forms, so the list form has a name of its own.
        if let Some(wait) = data.get_mut("wait").and_then(serde_json::Value::as_object_mut)
            && let Some(list) = wait.remove("resources_list")
        {
            wait.entry("resources").or_insert(list);
        }
        let document = serde_json::json!({"schema": "armada/Chart/v2", "metadata": {"name": name}, "data": data});
        Ok(format!("{document:#}"))
    }
}
