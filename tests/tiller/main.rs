//! The Tiller client and the sandbox, tested over real gRPC on loopback.

mod client;
mod json;
mod record;
mod recordings;
mod sandbox;
mod scripted;
mod store;
mod support;
mod tls;
