//! What a real Tiller said, against our `proto/` and against the sandbox.

use base64::Engine;
use futures::TryStreamExt;
use prost::Message;
use serde_json::{Value, json};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use windlass::hapi::release::Release;
use windlass::hapi::release::status::Code;
use windlass::hapi::services::tiller::*;
use windlass::tiller::{Filter, VERSION_HEADER};

use crate::json::Json;
use crate::support::{Bench, labels, recorded, recordings, revision};

/// The description of a revision that the replay stored in place of a call that it left out.
const SEEDED: &str = "seeded";

/// Calls a generic function with the request and response types of a recorded call.
macro_rules! with_types {
    ($call:expr, $function:ident $arguments:tt $($then:tt)*) => {
        match $call["rpc"].as_str().unwrap() {
            "GetVersion" => $function::<GetVersionRequest, GetVersionResponse> $arguments $($then)*,
            "ListReleases" => $function::<ListReleasesRequest, ListReleasesResponse> $arguments $($then)*,
            "GetHistory" => $function::<GetHistoryRequest, GetHistoryResponse> $arguments $($then)*,
            "GetReleaseStatus" => $function::<GetReleaseStatusRequest, GetReleaseStatusResponse> $arguments $($then)*,
            "GetReleaseContent" => $function::<GetReleaseContentRequest, GetReleaseContentResponse> $arguments $($then)*,
            "InstallRelease" => $function::<InstallReleaseRequest, InstallReleaseResponse> $arguments $($then)*,
            "UpdateRelease" => $function::<UpdateReleaseRequest, UpdateReleaseResponse> $arguments $($then)*,
            "RollbackRelease" => $function::<RollbackReleaseRequest, RollbackReleaseResponse> $arguments $($then)*,
            "UninstallRelease" => $function::<UninstallReleaseRequest, UninstallReleaseResponse> $arguments $($then)*,
            "RunReleaseTest" => $function::<TestReleaseRequest, TestReleaseResponse> $arguments $($then)*,
            other => panic!("unknown RPC {other}"),
        }
    };
}

trait Wire: Message + Default + Json + 'static {}
impl<T: Message + Default + Json + 'static> Wire for T {}

/// Each scenario's name and calls.
fn scenarios() -> Vec<(String, Vec<Value>)> {
    let files = std::fs::read_dir(recordings()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let numbered = files.filter(|file| file.starts_with(|c: char| c.is_ascii_digit()));
    let all: Vec<_> = numbered
        .map(|file| (file.replace(".json", ""), recorded(&file)["calls"].as_array().unwrap().clone()))
        .collect();
    assert!(all.len() >= 25);
    all
}

fn bytes(message: &Value) -> Vec<u8> {
    base64::engine::general_purpose::STANDARD.decode(message["base64"].as_str().unwrap()).unwrap()
}

pub fn decode<T: Message + Default>(message: &Value) -> T {
    T::decode(bytes(message).as_slice()).unwrap()
}

#[test]
fn every_recorded_message_decodes_with_nothing_lost() {
    fn check<T: Wire>(message: &Value, place: &str) {
        let decoded: T = decode(message);
        assert_eq!(decoded.encode_to_vec(), bytes(message), "{place}");
        assert_eq!(decoded.json().unwrap(), message["json"], "{place}");
    }
    fn check_call<Q: Wire, A: Wire>(call: &Value, place: &str) {
        check::<Q>(&call["request"], place);
        call["responses"].as_array().unwrap().iter().for_each(|response| check::<A>(response, place));
    }
    for (name, calls) in scenarios() {
        for (number, call) in (1..).zip(&calls) {
            with_types!(call, check_call(call, &format!("{name}, call {number}")));
        }
    }
}

#[tokio::test]
async fn the_sandbox_answers_as_tiller_did() {
    for (name, calls) in scenarios() {
        let bench = Bench::new().await;
        let endpoint = Endpoint::from_shared(format!("http://{}", bench.server.address)).unwrap();
        let channel = endpoint.connect().await.unwrap();
        let left_out = left_out(&name);
        for (number, call) in (1..).zip(&calls) {
            let place = format!("{name}, call {number} ({})", call["note"]);
            if left_out.contains(&number) {
                seed(&bench, call).await;
            } else {
                match with_types!(call, send(channel.clone(), call).await) {
                    Ok(responses) => compare(call, responses, &place),
                    Err(status) => assert_eq!(
                        json!([status.code() as i32, status.message()]),
                        json!([call["code"], call["message"]]),
                        "{place}"
                    ),
                }
            }
            if let Some(mut expected) = records_after(call) {
                let mut stored = bench.records().await;
                stored.sort();
                expected.sort();
                assert_eq!(stored, expected, "{place}");
            }
        }
    }
}

/// The calls that the manual says the sandbox cannot replay. Reading them there keeps that list true.
fn left_out(scenario: &str) -> Vec<usize> {
    let start = format!("| {scenario} | ");
    let rows = include_str!("../../docs/sandbox.md").lines().filter_map(|line| line.strip_prefix(&start));
    rows.flat_map(|row| row.split(" |").next().unwrap().split(", ")).map(|number| number.parse().unwrap()).collect()
}

/// On the wire, a unary call is a stream of one message.
async fn send<Q: Wire, A: Wire>(channel: Channel, call: &Value) -> Result<Vec<Value>, Status> {
    let mut request = Request::new(decode::<Q>(&call["request"]));
    if let Some(version) = call["metadata"][VERSION_HEADER].as_str() {
        request.metadata_mut().insert(VERSION_HEADER, version.parse().unwrap());
    }
    let path = format!("/hapi.services.tiller.ReleaseService/{}", call["rpc"].as_str().unwrap());
    let mut grpc = tonic::client::Grpc::new(channel);
    grpc.ready().await.unwrap();
    let reply = grpc.server_streaming(request, path.parse().unwrap(), tonic_prost::ProstCodec::default()).await?;
    reply.into_inner().map_ok(|message: A| message.json().unwrap()).try_collect().await
}

fn compare(call: &Value, responses: Vec<Value>, place: &str) {
    assert_eq!(call["message"], "", "{place} should fail");
    let mut expected: Value = call["responses"].as_array().unwrap().iter().map(|one| one["json"].clone()).collect();
    let mut actual = Value::from(responses);
    if call["rpc"] == "InstallRelease" && call["request"]["json"]["name"].is_null() {
        assert!(actual[0]["release"]["name"].is_string(), "{place} should invent a name");
        actual[0]["release"]["name"] = expected[0]["release"]["name"].clone();
    }
    level(&mut actual, &mut expected);
    assert_eq!(actual, expected, "{place}");
}

/// Removes what comes from rendering or from live objects, and reduces times to their presence.
fn level(actual: &mut Value, expected: &mut Value) {
    match (actual, expected) {
        (Value::Array(actual), Value::Array(expected)) => {
            actual.iter_mut().zip(expected).for_each(|(actual, expected)| level(actual, expected));
        }
        (Value::Object(actual), Value::Object(expected)) => {
            actual.remove("git_commit");
            expected.retain(|key, _| !["manifest", "hooks", "notes", "resources"].contains(&key.as_str()));
            for (key, ours) in actual {
                let Some(theirs) = expected.get_mut(key) else { continue };
                if ["first_deployed", "last_deployed", "deleted"].contains(&key.as_str()) || ours == SEEDED {
                    *ours = theirs.clone();
                }
                level(ours, theirs);
            }
        }
        _ => {}
    }
}

fn records_after(call: &Value) -> Option<Vec<String>> {
    serde_json::from_value(call["after"]["records"].clone()).ok()
}

/// Puts the store into the state in which a call left Tiller's, so that the calls after it can be replayed.
async fn seed(bench: &Bench, call: &Value) {
    let Some(wanted) = records_after(call) else { return };
    let before = bench.client.list(Filter::default()).await.unwrap();
    let name = call["request"]["json"]["name"].as_str().unwrap();
    let prefix = format!("{name}.v");
    let stored = |version| before.iter().find(|release| release.name == name && release.version == version).cloned();
    if stored(1).is_some() && !wanted.iter().any(|label| label.starts_with(&prefix)) {
        let purge = UninstallReleaseRequest { name: name.into(), purge: true, ..Default::default() };
        bench.client.uninstall(purge).await.unwrap();
    }
    for label in wanted.iter().filter(|label| !labels(&before).contains(label)) {
        let (version, status) = label.strip_prefix(&prefix).unwrap().split_once(' ').unwrap();
        let (version, code) = (version.parse().unwrap(), Code::from_str_name(status).unwrap());
        let inputs = stored(version).unwrap_or_else(|| match call["rpc"].as_str().unwrap() {
            "InstallRelease" => {
                let InstallReleaseRequest { chart, values, namespace, .. } = decode(&call["request"]);
                Release { chart, config: values, namespace, ..Release::default() }
            }
            "UpdateRelease" => {
                let UpdateReleaseRequest { chart, values, .. } = decode(&call["request"]);
                Release { chart, config: values, ..stored(1).unwrap() }
            }
            _ => {
                let RollbackReleaseRequest { version: target, .. } = decode(&call["request"]);
                stored(if target == 0 { version - 2 } else { target }).unwrap()
            }
        });
        let mut info = revision(name, version, code).info.unwrap();
        info.description = SEEDED.into();
        info.first_deployed = Some(std::time::SystemTime::now().into());
        info.last_deployed = info.first_deployed;
        bench.sandbox.import(Release { name: name.into(), version, info: Some(info), ..inputs }).unwrap();
    }
}
