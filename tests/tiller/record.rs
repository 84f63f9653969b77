//! Tiller's stored records.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use serde_json::json;
use windlass::hapi::release::status::Code;
use windlass::hapi::services::tiller::GetReleaseContentResponse;
use windlass::tiller::record::{RecordError, decode, encode, from_object};

use crate::recordings;
use crate::support::{recorded, revision};

#[test]
fn stored_objects_hold_what_tiller_served() {
    for (stored, scenario) in
        [("stored-configmap.json", "24-hooks-subchart.json"), ("stored-secret.json", "25-secret-storage.json")]
    {
        let scenario = recorded(scenario);
        let last_call = scenario["calls"].as_array().unwrap().last().unwrap();
        let served = recordings::decode::<GetReleaseContentResponse>(&last_call["responses"][0]).release.unwrap();
        let mut object = recorded(stored);
        assert_eq!(from_object(&object).unwrap(), served);
        object.as_object_mut().unwrap().remove("kind");
        assert_eq!(from_object(&object).unwrap(), served, "as an item of a list");
        assert_eq!(decode(&encode(&served)).unwrap(), served);
    }
}

#[test]
fn uncompressed_and_line_wrapped_records_decode() {
    let release = revision("a", 3, Code::Failed);
    assert_eq!(decode(&STANDARD.encode(release.encode_to_vec())).unwrap(), release);
    let mut wrapped = encode(&release);
    assert!(wrapped.starts_with("H4sI"), "Tiller recognises gzip by these bytes");
    wrapped.insert(76, '\n');
    assert_eq!(decode(&wrapped).unwrap(), release);
}

#[test]
fn each_kind_of_damage_has_its_error() {
    let sound = encode(&revision("a", 1, Code::Deployed));
    assert!(matches!(decode("not base64!"), Err(RecordError::Base64)));
    assert!(matches!(decode(&sound[..40]), Err(RecordError::Gzip(_))));
    assert!(matches!(decode(&STANDARD.encode(r#"{"name": "a"}"#)), Err(RecordError::Message(_))));
    assert!(matches!(decode(""), Err(RecordError::Nameless)));
    assert!(matches!(from_object(&json!({"data": {}})), Err(RecordError::NoData)));
    assert!(matches!(from_object(&json!([1])), Err(RecordError::NoData)));
}

#[test]
fn expansion_is_bounded() {
    let mut member = GzEncoder::new(Vec::new(), Compression::fast());
    member.write_all(&vec![0; 1 << 20]).unwrap();
    let bomb = member.finish().unwrap().repeat(129);
    assert!(matches!(decode(&STANDARD.encode(bomb)), Err(RecordError::TooLarge)));
}
