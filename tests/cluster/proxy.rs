//! A way to the API server on which watches can lag or expire, and that can be cut.

use std::net::Ipv4Addr;
use std::pin::Pin;

use openssl::ssl::{SslConnector, SslMethod};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_openssl::SslStream;
use windlass::cluster::Cluster;

use crate::fixtures::connect;
use crate::rig::{OPERATOR_TOKEN, Rig};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Open,
    /// Watches deliver nothing. Other requests work.
    Lagging,
    /// Open watches are closed, and new ones are told 410 Gone.
    Forgetful,
    Cut,
}

pub struct Proxy {
    mode: watch::Sender<Mode>,
    pub cluster: Cluster,
}

impl Proxy {
    pub async fn start(rig: &Rig) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let kubeconfig = kubeconfig(&format!("http://{}", listener.local_addr().unwrap()));
        let mut tls = SslConnector::builder(SslMethod::tls()).unwrap();
        tls.set_ca_file(rig.kubeconfig().with_file_name("cert.pem")).unwrap();
        let (tls, port, (mode, modes)) = (tls.build(), rig.api_port(), watch::channel(Mode::Open));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
                let server = SslStream::new(tls.configure().unwrap().into_ssl("127.0.0.1").unwrap(), server).unwrap();
                tokio::spawn(relay(client, server, modes.clone()));
            }
        });
        Self { mode, cluster: connect(kubeconfig.path().into(), Some(OPERATOR_TOKEN)).await }
    }

    pub fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }
}

/// A kubeconfig without credentials.
pub fn kubeconfig(server: &str) -> NamedTempFile {
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

async fn relay(
    mut client: TcpStream,
    mut server: SslStream<TcpStream>,
    mut modes: watch::Receiver<Mode>,
) -> Option<()> {
    Pin::new(&mut server).connect().await.ok()?;
    let (mut request, mut reply, mut is_watch) = (vec![0; 16384], vec![0; 16384], false);
    loop {
        let mode = *modes.borrow_and_update();
        if mode == Mode::Cut || is_watch && mode == Mode::Forgetful {
            return None;
        }
        tokio::select! {
            biased;
            changed = modes.changed() => changed.ok()?,
            count = client.read(&mut request) => {
                let request = &request[..count.ok().filter(|&count| count > 0)?];
                is_watch = String::from_utf8_lossy(request).contains("watch=true");
                if is_watch && mode == Mode::Forgetful {
                    let status = json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"});
                    let event = json!({"type": "ERROR", "object": status});
                    return client.write_all(format!("HTTP/1.1 200 OK\r\n\r\n{event}\n").as_bytes()).await.ok();
                }
                server.write_all(request).await.ok()?;
            }
            count = server.read(&mut reply), if !(is_watch && mode == Mode::Lagging) => {
                client.write_all(&reply[..count.ok().filter(|&count| count > 0)?]).await.ok()?;
            }
        }
    }
}
