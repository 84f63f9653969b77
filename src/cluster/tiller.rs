//! Finding a Tiller pod and opening connections to it.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Portforwarder};
use kube::{Api, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::request::{patience, within};
use super::{Cluster, ClusterError, check_namespace, retrying};
use crate::tiller::{Dial, Stream};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);

impl Cluster {
    /// A way to reach a ready Tiller pod: by its IP address inside the cluster, by port-forward outside.
    ///
    /// `label_selector` is in Kubernetes' own syntax. Every new connection looks for a pod again.
    pub async fn find_tiller(
        &self,
        namespace: &str,
        label_selector: &str,
        port: u16,
    ) -> Result<Arc<dyn Dial>, ClusterError> {
        check_namespace(namespace)?;
        if label_selector.trim().is_empty() {
            return Err(ClusterError::NoTiller("an empty selector would match any pod".into()));
        }
        let tiller = TillerPods {
            pods: Api::namespaced(self.client(), namespace),
            namespace: namespace.into(),
            selector: label_selector.into(),
            port,
            inside: self.inside,
        };
        tiller.choose().await?;
        Ok(Arc::new(tiller))
    }
}

struct TillerPods {
    pods: Api<Pod>,
    namespace: String,
    selector: String,
    port: u16,
    inside: bool,
}

impl TillerPods {
    async fn choose(&self) -> Result<Pod, ClusterError> {
        let Self { namespace, selector, .. } = self;
        let query = ListParams::default().labels(selector);
        let action = format!("look for Tiller's pod in namespace {namespace}");
        let pods = retrying(&action, patience(), || self.pods.list(&query)).await?.items;
        let names: Vec<_> = pods.iter().map(Pod::name_any).collect();
        // The oldest, so that a run stays with one Tiller for as long as it lives.
        pods.into_iter().filter(is_serving).min_by_key(Pod::creation_timestamp).ok_or_else(|| {
            ClusterError::NoTiller(match names.is_empty() {
                true => format!("no pod in namespace {namespace} matches {selector}"),
                false => format!("none of its pods in namespace {namespace} is ready: {}", names.join(", ")),
            })
        })
    }

    async fn direct(&self, pod: &Pod) -> io::Result<TcpStream> {
        let ip: Option<IpAddr> = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
        let ip = ip.ok_or_else(|| io::Error::other(format!("pod {} has no IP address", pod.name_any())))?;
        let stream = timeout(CONNECT_LIMIT, TcpStream::connect((ip, self.port))).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    async fn forward(&self, pod: &Pod) -> io::Result<Tunnel> {
        let name = pod.name_any();
        let action = format!("forward port {} of pod {name}", self.port);
        let opened = within(CONNECT_LIMIT, &action, self.pods.portforward(&name, &[self.port])).await;
        let mut forwarder = opened.map_err(io::Error::other)?;
        match (forwarder.take_stream(self.port), forwarder.take_error(self.port)) {
            (Some(stream), Some(failure)) => Ok(Tunnel { stream, failure: failure.boxed().fuse(), forwarder }),
            _ => Err(io::Error::other(format!("cannot {action}: the tunnel has no such port"))),
        }
    }
}

fn is_serving(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    pod.metadata.deletion_timestamp.is_none()
        && status.phase.as_deref() == Some("Running")
        && status.conditions.iter().flatten().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

impl Dial for TillerPods {
    fn dial(&self) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async {
            let pod = self.choose().await.map_err(io::Error::other)?;
            tracing::debug!("connecting to Tiller in pod {}", pod.name_any());
            let stream: Box<dyn Stream> =
                if self.inside { Box::new(self.direct(&pod).await?) } else { Box::new(self.forward(&pod).await?) };
            Ok(stream)
        })
    }
}

impl fmt::Display for TillerPods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "port {} of the pod with {} in namespace {}", self.port, self.selector, self.namespace)
    }
}

/// One forwarded connection. The kubelet reports failures on a side channel; here they become read errors.
struct Tunnel {
    stream: DuplexStream,
    failure: Fuse<BoxFuture<'static, Option<String>>>,
    forwarder: Portforwarder,
}

impl AsyncRead for Tunnel {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(cx, buf);
        if buf.filled().len() == before
            && let Poll::Ready(Some(message)) = self.failure.poll_unpin(cx)
        {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::ConnectionAborted, message)));
        }
        read
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}
