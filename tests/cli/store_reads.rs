//! Reading releases from Tiller's store. `--no-store-reads` gives the answer to compare with.

use serde_json::{Value, json};
use windlass::hapi::release::status::Code;

use crate::harness::rig::GUEST_TOKEN;
use crate::harness::{Lab, config_map, templates};

in_cluster!(
    no_release_costs_tiller_a_read,
    odd_histories_give_the_same_plan,
    a_store_that_is_not_tillers_is_not_believed,
    an_account_that_may_not_list_records_asks_tiller,
    unchanged_charts_share_their_lists,
);

fn site(lab: &Lab, names: &str, note: &str) {
    names.split(' ').for_each(|name| lab.chart(name, config_map(), json!({"values": {"note": note}})));
    lab.manifest("site", "osh", &[names]);
}

/// The reads and dry runs since this was last asked.
fn reads(lab: &Lab) -> Vec<String> {
    lab.spy.calls().into_iter().filter(|call| call != "GetVersion" && !call.contains(' ')).collect()
}

/// Checks that both ways agree, and returns the actions and whether the listing came from the store.
async fn plan(lab: &Lab, flags: &str) -> (Vec<String>, bool) {
    lab.spy.calls();
    let slow = lab.run(&format!("plan site -o json --no-store-reads {flags}")).await;
    let asked = reads(lab);
    assert!(asked.contains(&"ListReleases".into()));
    // An account that cannot list tombstones asks Tiller for them with this call.
    assert!(flags.contains(GUEST_TOKEN) || !asked.contains(&"GetReleaseContent".into()));
    let fast = lab.run(&format!("plan site -o json {flags}")).await;
    assert_eq!((fast.status, fast.json()), (slow.status, slow.json()));
    let listed = lab.run(&format!("tiller --releases -o json --no-store-reads {flags}")).await.exits(0).json();
    lab.spy.calls();
    assert_eq!(lab.run(&format!("tiller --releases -o json {flags}")).await.exits(0).json(), listed);
    (fast.column("steps", "action"), !reads(lab).contains(&"ListReleases".into()))
}

/// A record as it can be stored elsewhere.
fn copy_of(record: &Value) -> Value {
    let metadata = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": record["data"]})
}

async fn no_release_costs_tiller_a_read(mut lab: Lab) {
    for storage in ["configmap", "secret"] {
        lab.start_tiller(storage).await;
        site(&lab, "a b c d", "one");
        lab.run("apply site").await.exits(0);
        assert_eq!(reads(&lab), ["ListReleases", "ListReleases"], "the listing of an empty store, and the count");
        lab.run("apply site").await.exits(0);
        assert_eq!(reads(&lab), ["GetReleaseContent"]);
        site(&lab, "a b c d", "two");
        assert_eq!(lab.run("apply site -o json").await.exits(0).column("charts", "outcome"), ["upgraded"; 4]);
        assert_eq!(reads(&lab), ["GetReleaseContent", "ListReleases"]);
        lab.run("delete --releases osh-a,osh-b,osh-c,osh-d").await.exits(0);
        lab.spy.calls();
    }
}

async fn odd_histories_give_the_same_plan(lab: Lab) {
    let names = "plain long failed twice deleted topless gap";
    site(&lab, names, "one");
    lab.run("apply site").await.exits(0);
    // Revision 10 sorts before revision 9 by name.
    for (name, number, status) in [
        ("long", 1, Code::Superseded),
        ("long", 9, Code::Superseded),
        ("long", 10, Code::Deployed),
        ("failed", 2, Code::Failed),
        ("twice", 2, Code::Deployed),
        ("deleted", 1, Code::Deleted),
        ("topless", 1, Code::Superseded),
        ("gap", 7, Code::Failed),
    ] {
        lab.forge(&format!("osh-{name}"), number, status, 0).await;
    }
    // Tiller goes by the record, not by this label.
    lab.store().patch("ConfigMap", "osh-plain.v1", &json!({"metadata": {"labels": {"STATUS": "SUPERSEDED"}}})).await;
    let (actions, is_fast) = plan(&lab, "").await;
    assert!(is_fast);
    assert_eq!(actions.join(" "), "nothing nothing upgrade repair nothing install repair upgrade upgrade");

    let mut misnamed = copy_of(&lab.store().get("ConfigMap", "osh-failed.v2").await.unwrap());
    misnamed["metadata"]["name"] = json!("saved-by-hand");
    lab.store().apply(&misnamed).await;
    assert!(!plan(&lab, "").await.1);
    lab.store().delete("ConfigMap", "saved-by-hand").await;

    lab.store().patch("ConfigMap", "osh-failed.v2", &json!({"data": {"release": "H4sI damaged"}})).await;
    let (actions, is_fast) = plan(&lab, "").await;
    assert_eq!((&*actions[2], is_fast), ("nothing", false), "Tiller passes over what it cannot decode");
}

async fn a_store_that_is_not_tillers_is_not_believed(mut lab: Lab) {
    site(&lab, "a", "one");
    lab.run("apply site").await.exits(0);
    site(&lab, "a b", "one");
    lab.run("apply site").await.exits(0);
    let copy = lab.rig().namespace("copy").await;
    for record in lab.store().list("ConfigMap").await {
        copy.apply(&copy_of(&record)).await;
    }
    let flag = format!("--tiller-namespace {}", copy.name);

    // The copy's newest record is still Tiller's, so only the count can tell it before the write.
    site(&lab, "a", "two");
    lab.run("apply site").await.exits(0);
    site(&lab, "a", "three");
    lab.spy.writes();
    lab.run(&format!("apply site {flag}")).await.exits(1).says(&["Tiller has records that are not there"]);
    assert_eq!(lab.spy.writes(), [""; 0]);

    site(&lab, "a b", "three");
    lab.run("apply site").await.exits(0);
    assert_eq!(plan(&lab, &flag).await, (vec!["nothing".into(); 2], false));

    // A Tiller that has moved to Secrets leaves its ConfigMaps behind.
    lab.start_tiller("secret").await;
    assert_eq!(plan(&lab, "").await, (vec!["install".into(); 2], false));
    site(&lab, "c", "one");
    lab.run("apply site").await.exits(0);
    site(&lab, "a c", "one");
    assert_eq!(plan(&lab, "").await, (vec!["install".into(), "nothing".into()], false));
}

async fn an_account_that_may_not_list_records_asks_tiller(lab: Lab) {
    site(&lab, "a b", "one");
    lab.run("apply site --only a").await.exits(0);
    let (guest, expected) = (format!("--bearer-token {GUEST_TOKEN}"), vec!["nothing".to_owned(), "install".into()]);
    for (verbs, is_fast) in [(&["get"][..], false), (&["list"], false), (&["get", "list"], true)] {
        lab.store().allow_guest(verbs, &["configmaps"]).await;
        assert_eq!(plan(&lab, &guest).await, (expected.clone(), is_fast), "{verbs:?}");
    }
}

async fn unchanged_charts_share_their_lists(lab: Lab) {
    let chart = |name: &str, replicas: u8| {
        let wait = json!({"labels": {"release": format!("osh-{name}")}, "resources": [{"type": "deployment"}], "native": {"enabled": false}});
        lab.chart(name, &templates::deployment(name, "", ""), json!({"values": {"replicas": replicas}, "wait": wait}));
    };
    ["a", "b", "c", "d"].into_iter().for_each(|name| chart(name, 1));
    let lists_of_an_apply = async |note: &str| {
        lab.chart("first", config_map(), json!({"values": {"note": note}, "wait": {"resources": []}}));
        let count =
            || lab.rig().requests(&lab.namespace).iter().filter(|request| *request == "list deployments").count();
        let before = count();
        lab.run("apply site").await.exits(0);
        count() - before
    };
    lab.manifest("site", "osh", &["first", "a b c d"]);
    lists_of_an_apply("one").await;
    lab.manifest("site", "osh", &["first", "a > b", "c d"]);
    assert_eq!(lists_of_an_apply("one").await, 1, "the watch's");
    assert_eq!(lists_of_an_apply("two").await, 2, "the watch's, and one after the write");
}
