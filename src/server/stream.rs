//! An operation's events as lines of JSON, ending with its result.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde_json::json;
use tokio::sync::mpsc;

use super::reply::Reply;
use crate::apply::Event;

/// Keeps proxies from closing the connection during a long wait, and lets the client notice a dead server.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(15);
/// Events beyond this many unread ones are dropped, since a slow reader must not hold up a rollout.
const BACKLOG: usize = 16_384;

/// The writing end. The stream's events end when it is dropped.
pub(super) struct Sink(mpsc::Sender<String>);

pub(super) struct Stream(mpsc::Receiver<String>);

pub(super) fn open() -> (Sink, Stream) {
    let (sender, receiver) = mpsc::channel(BACKLOG);
    (Sink(sender), Stream(receiver))
}

impl Sink {
    pub fn send(&self, event: &Event<'_>) {
        if let (Ok(room), Ok(line)) = (self.0.try_reserve(), serde_json::to_string(event)) {
            room.send(line);
        }
    }
}

impl Stream {
    pub fn respond(self, reply: impl Future<Output = Reply> + Send + 'static) -> Response {
        let lines = futures::stream::unfold(Some((self.0, Box::pin(reply))), async |state| {
            let (mut events, mut reply) = state?;
            let line = tokio::select! {
                biased;
                Some(line) = events.recv() => line,
                Reply { status, result, .. } = &mut reply => {
                    let last = json!({"event": "result", "status": status.as_u16(), "result": result}).to_string();
                    // Events may have come since the look above.
                    let late = std::iter::from_fn(|| events.try_recv().ok());
                    return Some((late.chain([last]).collect::<Vec<_>>().join("\n"), None));
                }
                () = tokio::time::sleep(HEARTBEAT) => json!({"event": "heartbeat"}).to_string(),
            };
            Some((line, Some((events, reply))))
        });
        let body = Body::from_stream(lines.map(|line| Ok::<_, Infallible>(line + "\n")));
        let headers =
            [("content-type", "application/x-ndjson"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
        (headers, body).into_response()
    }
}
