//! Keystone's Identity API v3: the service's own login, and the validation of callers' tokens.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::StatusCode;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use super::{Caller, digest};
use crate::server::SetupError;
use crate::source::{TokenSource, client_for, why};
use crate::sync::locked;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CACHED: usize = 1024;
/// Our own token is replaced this long before it expires.
const RENEWAL_MARGIN: Duration = Duration::from_secs(120);

/// The `[keystone_authtoken]` section of `armada.conf`, by name. It has no `Debug`, since it holds a password.
pub type KeystoneOptions = BTreeMap<String, String>;

/// A Keystone, and the service's account there.
pub struct Keystone {
    http: reqwest::Client,
    /// Of `/v3/auth/tokens`.
    url: Url,
    credentials: Value,
    cache_time: Duration,
    /// Our token, and when to replace it.
    own: tokio::sync::Mutex<Option<(String, Instant)>>,
    /// Valid tokens, oldest first, each with the time until which it is believed.
    cache: Mutex<IndexMap<[u8; 32], (Caller, Instant)>>,
}

impl std::fmt::Debug for Keystone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keystone").finish_non_exhaustive()
    }
}

/// How long the token in a reply is still valid. `None` if it has expired, or the reply does not say.
fn life(token: &Value) -> Option<Duration> {
    let expiry: Timestamp = token["expires_at"].as_str()?.parse().ok()?;
    expiry.duration_since(Timestamp::now()).try_into().ok()
}

fn caller(token: &Value) -> Caller {
    let text = |pointer| token.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let places = [
        ("user_id", "/user/id"),
        ("user_domain_id", "/user/domain/id"),
        ("project_id", "/project/id"),
        // Armada fills this with the domain's name.
        ("project_domain_id", "/project/domain/name"),
    ];
    // Keystone leaves this out where no admin project is set up, and its middleware then assumes it.
    let admin_project = ("is_admin_project", if token["is_admin_project"] == false { "False" } else { "True" }.into());
    let roles = token["roles"].as_array().into_iter().flatten().filter_map(|role| role["name"].as_str());
    Caller {
        name: text("/user/name").unwrap_or_default(),
        roles: roles.map(Into::into).collect(),
        attributes: places.iter().filter_map(|&(key, at)| Some((key, text(at)?))).chain([admin_project]).collect(),
    }
}

impl Keystone {
    /// Checks the options. It sends nothing yet.
    pub fn new(options: &KeystoneOptions) -> Result<Self, SetupError> {
        let fault = |what: &str| SetupError(format!("[keystone_authtoken] in armada.conf: {what}"));
        let get = |name: &str| options.get(name).map(String::as_str);
        let need = |name: &str| get(name).ok_or_else(|| fault(&format!("`{name}` is missing")));
        let base = need("auth_url")?.trim_end_matches('/').trim_end_matches("/v3");
        let url = Url::parse(&format!("{base}/v3/auth/tokens?nocatalog")).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        if get("auth_type").is_some_and(|kind| !matches!(kind, "password" | "v3password")) {
            return Err(fault("`auth_type` must be `password`"));
        }
        // A user or project is given by its id, or by its name within a domain.
        let identify = |what: &str, name: &str| {
            let domain =
                match get(&format!("{what}_domain_name")).filter(|_| get(&format!("{what}_domain_id")).is_none()) {
                    Some(name) => json!({"name": name}),
                    None => json!({"id": get(&format!("{what}_domain_id")).unwrap_or("default")}),
                };
            let by_id = get(&format!("{what}_id")).map(|id| json!({"id": id}));
            by_id.map_or_else(|| need(name).map(|name| json!({"name": name, "domain": domain})), Ok)
        };
        let mut user = identify("user", "username")?;
        user["password"] = json!(need("password")?);
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let seconds = get("token_cache_time").map_or(Ok(300), str::parse::<i32>);
        let seconds = seconds.map_err(|_| fault("`token_cache_time` must be a whole number of seconds"))?;
        Ok(Self {
            url: url.ok_or_else(|| fault("`auth_url` is not an http or https URL"))?,
            credentials: json!({"auth": {"identity": identity, "scope": {"project": identify("project", "project_name")?}}}),
            http: client_for(get("cafile").map(AsRef::as_ref), TIMEOUT).map_err(|cause| fault(&cause))?,
            cache_time: Duration::from_secs(seconds.try_into().unwrap_or(0)),
            own: tokio::sync::Mutex::default(),
            cache: Mutex::default(),
        })
    }

    /// The status, the `X-Subject-Token` header and the `token` in the body.
    async fn send(request: reqwest::RequestBuilder) -> Result<(StatusCode, Option<String>, Value), String> {
        let unreachable = |error| format!("cannot reach Keystone: {}", why(error));
        let response = request.timeout(TIMEOUT).send().await.map_err(unreachable)?;
        let subject = response.headers().get("x-subject-token").and_then(|value| value.to_str().ok()).map(Into::into);
        let status = response.status();
        let body: Value = serde_json::from_slice(&response.bytes().await.map_err(unreachable)?).unwrap_or_default();
        Ok((status, subject, body["token"].clone()))
    }

    /// Our token. `refused` is one that Keystone no longer takes.
    async fn own_token(&self, refused: Option<&str>) -> Result<String, String> {
        // Callers share one login, and do not each wait out a silent Keystone in turn.
        let own = tokio::time::timeout(TIMEOUT, self.own.lock()).await;
        let mut own = own.map_err(|_| "cannot reach Keystone: it did not answer in time")?;
        let good = |(token, until): &&(String, Instant)| Some(token.as_str()) != refused && Instant::now() < *until;
        if let Some((token, _)) = own.as_ref().filter(good) {
            return Ok(token.clone());
        }
        let request = self.http.post(self.url.clone()).header("content-type", "application/json");
        match Self::send(request.body(self.credentials.to_string())).await? {
            (status, Some(token), details) if status.is_success() => {
                let until = Instant::now() + life(&details).unwrap_or_default().saturating_sub(RENEWAL_MARGIN);
                Ok(own.insert((token, until)).0.clone())
            }
            (status, ..) => Err(format!("Keystone answered {status} to the login in [keystone_authtoken]")),
        }
    }

    /// `None` for a token that is not valid. An error means that there is no telling.
    pub(super) async fn validate(&self, token: &str) -> Result<Option<Caller>, String> {
        let (key, cache) = (digest(token), || locked(&self.cache));
        if let Some((caller, _)) = cache().get(&key).filter(|(_, until)| Instant::now() < *until) {
            return Ok(Some(caller.clone()));
        }
        let ask = |own: &str| {
            Self::send(self.http.get(self.url.clone()).header("x-auth-token", own).header("x-subject-token", token))
        };
        let own = self.own_token(None).await?;
        let mut answer = ask(&own).await?;
        // A 401 is about our token; the caller's gets a 404.
        if answer.0 == StatusCode::UNAUTHORIZED {
            answer = ask(&self.own_token(Some(&own)).await?).await?;
        }
        let details = match answer {
            (StatusCode::OK, _, details) if details["expires_at"].is_string() => details,
            (StatusCode::OK, ..) => return Err("Keystone's answer describes no token".into()),
            (StatusCode::NOT_FOUND, ..) => return Ok(None),
            (status, ..) => return Err(format!("Keystone answered {status}")),
        };
        let Some(life) = life(&details) else { return Ok(None) };
        let (caller, mut cache) = (caller(&details), cache());
        cache.shift_remove(&key);
        if cache.len() >= MAX_CACHED {
            cache.shift_remove_index(0);
        }
        cache.insert(key, (caller.clone(), Instant::now() + life.min(self.cache_time)));
        Ok(Some(caller))
    }
}

#[async_trait::async_trait]
impl TokenSource for Keystone {
    async fn token(&self) -> Result<String, String> {
        self.own_token(None).await
    }
}
