//! A running server, and stand-ins for the services that it calls.

use std::sync::{Arc, Mutex};

use axum::response::Response;
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{Engine, Lab, Running, Site, config_map};

pub const YAML: (&str, &str) = ("content-type", "application/x-yaml");
pub const JSON: (&str, &str) = ("content-type", "application/json");

/// The charts of `groups`, each one ConfigMap, in the Manifest `site` with the prefix `osh`.
pub fn simple(site: &Site, groups: &[&str]) {
    for name in groups.iter().flat_map(|group| group.split([' ', '>'])).filter(|name| !name.is_empty()) {
        site.chart(name, config_map(), json!({"values": {"note": "x"}}));
    }
    site.manifest("site", "osh", groups);
}

pub async fn lab(groups: &[&str]) -> Lab {
    let lab = Lab::start(Engine::Sandbox, false).await;
    simple(&lab, groups);
    lab
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// The word that follows `lead` in a program's output.
pub async fn word_after(process: &Running, lead: &str) -> String {
    process.until_it_says(lead).await;
    process.text().split_once(lead).unwrap().1.split_whitespace().next().unwrap().to_owned()
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// A string if it is not JSON.
    pub body: Value,
}

impl Answer {
    pub async fn of(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        Self { status, headers, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) }
    }

    #[track_caller]
    pub fn is(self, status: u16, part: &str) -> Self {
        assert!(self.status == status && self.body.to_string().contains(part), "not {status} with {part:?}: {self:?}");
        self
    }
}

pub struct Api {
    pub process: Running,
    pub url: String,
    pub http: reqwest::Client,
}

impl Api {
    pub async fn start(mut command: Command) -> Self {
        let process = Running::start(command.args(["--listen", "127.0.0.1:0"]));
        Self { url: word_after(&process, "Listening on ").await, process, http: client() }
    }

    /// With no authentication, and the site's folder allowed.
    pub async fn open(lab: &Lab, more: &str) -> Self {
        Self::start(lab.command(&format!("serve --auth none --allow-path . {more}"))).await
    }

    /// `line` is a method and a path, which is under the API's base unless it starts with a slash.
    pub fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let base = if path.starts_with('/') { "" } else { "/api/v1.0/" };
        let request = self.http.request(method.parse().unwrap(), format!("{}{base}{path}", self.url));
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(body.to_owned())
    }

    pub async fn call(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        Answer::of(self.request(line, headers, body)).await
    }

    /// Posts one reference.
    pub async fn post(&self, path: &str, reference: &str) -> Answer {
        self.call(&format!("POST {path}"), &[JSON], &json!({"hrefs": reference}).to_string()).await
    }
}

pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// An HTTP server on loopback that keeps every request.
pub struct Mock {
    pub address: String,
    pub seen: Arc<Mutex<Vec<Seen>>>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Mock {
    pub async fn start(answer: impl Fn(&Seen) -> Response + Clone + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, seen) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
        let log = seen.clone();
        let handler = async move |method: http::Method, uri: http::Uri, headers: HeaderMap, body: String| {
            let request = Seen { method: method.to_string(), path: uri.path().into(), headers, body };
            let mut response = answer(&request);
            // So that nothing answers once the mock is dropped.
            response.headers_mut().insert("connection", "close".parse().unwrap());
            log.lock().unwrap().push(request);
            response
        };
        let server = axum::serve(listener, axum::Router::new().fallback(handler));
        Self { address, seen, _task: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    pub fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }
}
