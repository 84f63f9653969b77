//! A migration and an undo that are killed after each of their writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use serde_json::json;
use tokio::sync::Notify;

use crate::harness::Running;
use crate::support::{Yard, contents};

with_helm!(the_rerun_finishes_and_undo_restores);

/// Passes requests on to the API server, and withholds the answer to one write.
#[derive(Default)]
struct Tripwire {
    writes_left: AtomicI32,
    tripped: Notify,
}

impl Tripwire {
    /// Writes `tripwire.kubeconfig`.
    async fn start(yard: &Yard) -> Arc<Self> {
        let (wire, client) = (Arc::new(Self::default()), yard.rig().client());
        let shared = wire.clone();
        let forward = async move |request: Request| {
            let counts = request.method() != http::Method::GET && !request.uri().path().starts_with("/apis/a")
                || request.method() == http::Method::PUT && request.uri().path().starts_with("/apis/apps");
            let (mut head, body) = request.into_parts();
            head.headers.remove("host");
            head.headers.remove("accept-encoding");
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let answer = client.send(http::Request::from_parts(head, body.to_vec().into())).await.unwrap();
            if counts && answer.status().is_success() && shared.writes_left.fetch_sub(1, Ordering::SeqCst) == 1 {
                shared.tripped.notify_one();
                std::future::pending::<()>().await;
            }
            let (head, body) = answer.into_parts();
            Response::from_parts(head, Body::new(body))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let cluster = json!({"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
        let context = json!({"name": "c", "context": {"cluster": "c"}});
        yard.write(
            "tripwire.kubeconfig",
            json!({"current-context": "c", "clusters": [cluster], "contexts": [context]}).to_string(),
        );
        tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(forward)).await });
        wire
    }

    /// Kills the command once the API server has carried out its write number `writes`.
    async fn kill_after(&self, yard: &Yard, line: &str, writes: i32) {
        self.writes_left.store(writes, Ordering::SeqCst);
        let running = Running::start(yard.command(line).env("KUBECONFIG", yard.path("tripwire.kubeconfig")));
        tokio::select! {
            () = self.tripped.notified() => {}
            ran = running.end() => panic!("it made fewer than {writes} writes:\n{}", ran.text()),
        }
        yard.run("unlock --force").await.exits(0);
    }
}

async fn the_rerun_finishes_and_undo_restores(yard: Yard) {
    yard.shop("ConfigMap").await;
    let (wire, kinds) =
        (Tripwire::start(&yard).await, ["ConfigMap", "Secret", "Service", "Deployment", "PersistentVolumeClaim"]);
    let all =
        async || (contents(yard.store(), &kinds).await, contents(yard.space(), &kinds).await, yard.identities().await);
    let (before, migrate, undo) = (all().await, "migrate run site.yaml --backup saved", "migrate undo --backup saved");
    yard.run(migrate).await.exits(0);
    let after = all().await;
    yard.run(undo).await.exits(0);

    // The tombstone, two records for Helm, five objects to mark, and two of Tiller's records.
    const WRITES: i32 = 10;
    for writes in 1..=WRITES {
        wire.kill_after(&yard, migrate, writes).await;
        yard.run("plan site.yaml").await.exits(1).says(&["it was migrated to Helm"]);
        if writes < WRITES {
            yard.via_helm("plan site.yaml").await.exits(1).says(&["Tiller still keeps it"]);
            yard.run("migrate run site.yaml --backup elsewhere")
                .await
                .exits(1)
                .says(&["the folder that the migration was begun with"]);
        }
        // With Helm 4, the way back is taken from the middle too.
        if yard.is_helm4 {
            yard.run(undo).await.exits(0).says(&["restored"]);
            assert_eq!(all().await, before, "undone after write {writes}");
            wire.kill_after(&yard, migrate, writes).await;
        }
        yard.run(migrate).await.exits(0);
        let now = all().await;
        assert_eq!((now.0.len(), &now.1, &now.2), (1, &after.1, &after.2), "finished after write {writes}");

        wire.kill_after(&yard, undo, writes).await;
        yard.run(undo).await.exits(0);
        assert_eq!(all().await, before, "restored after write {writes}");
    }
}
