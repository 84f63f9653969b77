//! The two kubelet endpoints to which the API server passes requests on.
//!
//! | Annotation | Effect |
//! |---|---|
//! | `lab/log` | The log of each of the pod's containers |
//! | `lab/forward-to` | The loopback port at which a port-forward to the pod arrives |

use std::collections::HashMap;
use std::error::Error;
use std::net::Ipv4Addr;
use std::path::Path;
use std::pin::Pin;

use futures::{SinkExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};
use openssl::ssl::{Ssl, SslAcceptor, SslFiletype, SslMethod};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_openssl::SslStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// Starts serving, and returns the port.
pub async fn start(folder: &Path, client: Client) -> u16 {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate_chain_file(folder.join("cert.pem")).unwrap();
    tls.set_private_key_file(folder.join("key.pem"), SslFiletype::PEM).unwrap();
    let tls = tls.build();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let _ = socket.set_nodelay(true);
            tokio::spawn(serve(SslStream::new(Ssl::new(tls.context()).unwrap(), socket).unwrap(), client.clone()));
        }
    });
    port
}

async fn serve(mut stream: SslStream<TcpStream>, client: Client) -> Outcome {
    Pin::new(&mut stream).accept().await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await?);
    }
    let head = String::from_utf8(head)?;
    let target = head.split(' ').nth(1).ok_or("no request target")?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let ["", endpoint, namespace, pod, ..] = path.split('/').collect::<Vec<_>>()[..] else { Err("unknown path")? };
    let pod = Api::<Pod>::namespaced(client, namespace).get(pod).await?;
    match endpoint {
        "containerLogs" => {
            let lines: Vec<_> = pod.annotations().get("lab/log").into_iter().flat_map(|log| log.lines()).collect();
            let tail = query.get("tailLines").map_or(Ok(usize::MAX), |tail| tail.parse())?;
            let body = lines[lines.len().saturating_sub(tail)..].join("\n");
            let reply = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            stream.write_all(reply.as_bytes()).await?;
            Ok(stream.shutdown().await?)
        }
        "portForward" => {
            let mut headers = head.lines().filter_map(|line| line.split_once(": "));
            let (_, key) = headers.find(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-key")).ok_or("no key")?;
            let reply = format!(
                "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                 Sec-WebSocket-Protocol: v4.channel.k8s.io\r\nSec-WebSocket-Accept: {}\r\n\r\n",
                derive_accept_key(key.as_bytes())
            );
            stream.write_all(reply.as_bytes()).await?;
            let socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
            forward(socket, query.get("port").ok_or("no port")?.parse()?, &pod).await
        }
        _ => Err("unknown endpoint")?,
    }
}

/// Each message begins with its channel: 0 for data, 1 for an error. Each channel opens with the port's number.
async fn forward(socket: WebSocketStream<SslStream<TcpStream>>, port: u16, pod: &Pod) -> Outcome {
    let frame = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    let (mut sink, mut source) = socket.split();
    for channel in [0, 1] {
        sink.send(frame(channel, &port.to_le_bytes())).await?;
    }
    let target = match pod.annotations().get("lab/forward-to") {
        Some(local) => TcpStream::connect((Ipv4Addr::LOCALHOST, local.parse()?)).await.ok(),
        None => None,
    };
    let Some(mut target) = target else {
        sink.send(frame(1, format!("error forwarding port {port}: connection refused").as_bytes())).await?;
        // Closing a socket with unread input resets it, which could discard the message.
        while let Some(Ok(_)) = source.next().await {}
        return Ok(());
    };
    target.set_nodelay(true)?;
    let (mut from_pod, mut to_pod) = target.split();
    let inward = async {
        while let Some(Message::Binary(bytes)) = source.next().await.transpose()? {
            to_pod.write_all(&bytes[1..]).await?;
        }
        Outcome::Ok(())
    };
    let outward = async {
        let mut buffer = vec![0; 32 * 1024];
        while let count @ 1.. = from_pod.read(&mut buffer).await? {
            sink.send(frame(0, &buffer[..count])).await?;
        }
        Outcome::Ok(sink.close().await?)
    };
    tokio::select! {
        outcome = inward => outcome,
        outcome = outward => outcome,
    }
}
