//! A gRPC relay before any Tiller, which notes each call and can break one.

use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};
use windlass::hapi::services::tiller::release_service_client::ReleaseServiceClient;
use windlass::hapi::services::tiller::release_service_server::ReleaseService;
use windlass::hapi::services::tiller::*;

/// A request that changes something, as it was sent.
#[derive(Clone, Debug)]
pub enum Sent {
    Install(InstallReleaseRequest),
    Update(UpdateReleaseRequest),
    Rollback(RollbackReleaseRequest),
    Uninstall(UninstallReleaseRequest),
    Test(TestReleaseRequest),
}

impl Sent {
    /// Such as `install osh-a`.
    pub fn brief(&self) -> String {
        match self {
            Self::Install(request) => {
                format!("{} {}", if request.reuse_name { "reinstall" } else { "install" }, request.name)
            }
            Self::Update(request) => format!("upgrade {}", request.name),
            Self::Rollback(request) => format!("rollback {} {}", request.name, request.version),
            Self::Uninstall(request) => {
                format!("{} {}", if request.purge { "purge" } else { "uninstall" }, request.name)
            }
            Self::Test(request) => format!("test {}", request.name),
        }
    }
}

/// What happens to a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection is cut before Tiller sees the request.
    CutBefore,
    /// The connection is cut after Tiller has answered.
    CutAfter,
    /// The request waits for [`Spy::release`].
    HoldBefore,
    /// The answer waits for [`Spy::release`].
    HoldAfter,
    /// Tiller never sees the request, and the client is told that it failed.
    Refuse(&'static str),
}

#[derive(Default)]
struct State {
    calls: Vec<String>,
    writes: Vec<Sent>,
    /// The start of a call's name, how many such calls pass first, and the fault.
    trap: Option<(String, usize, Fault)>,
    sprung: CancellationToken,
    released: CancellationToken,
    connections: CancellationToken,
}

#[derive(Clone)]
pub struct Spy {
    pub port: u16,
    upstream: Arc<Mutex<u16>>,
    state: Arc<Mutex<State>>,
}

impl Spy {
    pub async fn start(upstream: u16) -> Self {
        let (front, back) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let spy = Self {
            port: front.local_addr().unwrap().port(),
            upstream: Arc::new(upstream.into()),
            state: Arc::default(),
        };
        let (address, state) = (back.local_addr().unwrap(), spy.state.clone());
        tokio::spawn(windlass::sandbox::serve(spy.clone(), back, std::future::pending()));
        tokio::spawn(async move {
            while let Ok((mut client, _)) = front.accept().await {
                let cut = state.lock().unwrap().connections.clone();
                tokio::spawn(cut.run_until_cancelled_owned(async move {
                    let mut server = TcpStream::connect(address).await?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                }));
            }
        });
        spy
    }

    pub fn point_at(&self, upstream: u16) {
        *self.upstream.lock().unwrap() = upstream;
    }

    /// The calls since this was last asked: reads by the RPC's name, writes as [`Sent::brief`].
    pub fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().calls)
    }

    /// The writes and tests since this was last asked, without dry runs.
    pub fn sent(&self) -> Vec<Sent> {
        std::mem::take(&mut self.state.lock().unwrap().writes)
    }

    /// [`Spy::sent`] in brief.
    pub fn writes(&self) -> Vec<String> {
        self.sent().iter().map(Sent::brief).collect()
    }

    /// Lets `passing` calls whose name starts with `start` through, and breaks the next. The token tells when.
    pub fn trap(&self, start: &str, passing: usize, fault: Fault) -> CancellationToken {
        let mut state = self.state.lock().unwrap();
        (state.trap, state.sprung, state.released) =
            (Some((start.into(), passing, fault)), CancellationToken::new(), CancellationToken::new());
        state.sprung.clone()
    }

    /// Lets a held call go on, and removes the trap.
    pub fn release(&self) {
        let mut state = self.state.lock().unwrap();
        state.trap = None;
        state.released.cancel();
    }

    fn note(&self, name: String, write: Option<Sent>) -> Option<Fault> {
        let mut state = self.state.lock().unwrap();
        let fault = match &mut state.trap {
            Some((start, 0, _)) if name.starts_with(&*start) => state.trap.take().map(|(.., fault)| fault),
            Some((start, passing, _)) if name.starts_with(&*start) => {
                *passing -= 1;
                None
            }
            _ => None,
        };
        state.calls.push(name);
        state.writes.extend(write);
        fault
    }

    async fn spring(&self, fault: Fault) -> Result<(), Status> {
        let released = {
            let mut state = self.state.lock().unwrap();
            state.sprung.cancel();
            if matches!(fault, Fault::CutBefore | Fault::CutAfter) {
                std::mem::take(&mut state.connections).cancel();
            }
            state.released.clone()
        };
        match fault {
            Fault::Refuse(text) => return Err(Status::unknown(text)),
            Fault::CutBefore | Fault::CutAfter => std::future::pending().await,
            Fault::HoldBefore | Fault::HoldAfter => released.cancelled().await,
        }
        Ok(())
    }

    async fn relay<M, T>(
        &self,
        rpc: &str,
        write: Option<Sent>,
        request: Request<M>,
        send: impl AsyncFnOnce(ReleaseServiceClient<Channel>, Request<M>) -> Result<Response<T>, Status>,
    ) -> Result<Response<T>, Status> {
        let fault = self.note(write.as_ref().map_or(rpc.into(), Sent::brief), write);
        let (before, after) = match fault {
            Some(Fault::CutAfter | Fault::HoldAfter) => (None, fault),
            _ => (fault, None),
        };
        if let Some(fault) = before {
            self.spring(fault).await?;
        }
        let address = format!("http://127.0.0.1:{}", self.upstream.lock().unwrap());
        let channel = Channel::from_shared(address).unwrap().http2_max_header_list_size(1 << 20).connect_lazy();
        let client = ReleaseServiceClient::new(channel).max_decoding_message_size(usize::MAX);
        let (metadata, _, message) = request.into_parts();
        let answer = send(client, Request::from_parts(metadata, tonic::Extensions::new(), message)).await;
        if let Some(fault) = after {
            self.spring(fault).await?;
        }
        // An error of the transport means that Tiller is down.
        answer.map_err(|status| {
            if std::error::Error::source(&status).is_some() { Status::unavailable("Tiller is down") } else { status }
        })
    }
}

macro_rules! relays {
    ($($method:ident $rpc:literal ($request:ty) -> $reply:ty = $write:expr;)*) => {
        #[tonic::async_trait]
        impl ReleaseService for Spy {
            type ListReleasesStream = Streaming<ListReleasesResponse>;
            type RunReleaseTestStream = Streaming<TestReleaseResponse>;

            $(async fn $method(&self, request: Request<$request>) -> Result<Response<$reply>, Status> {
                let write: fn(&$request) -> Option<Sent> = $write;
                self.relay($rpc, write(request.get_ref()), request, async |mut client, request| client.$method(request).await).await
            })*
        }
    };
}

relays! {
    list_releases "ListReleases" (ListReleasesRequest) -> Streaming<ListReleasesResponse> = |_| None;
    get_release_status "GetReleaseStatus" (GetReleaseStatusRequest) -> GetReleaseStatusResponse = |_| None;
    get_release_content "GetReleaseContent" (GetReleaseContentRequest) -> GetReleaseContentResponse = |_| None;
    get_history "GetHistory" (GetHistoryRequest) -> GetHistoryResponse = |_| None;
    get_version "GetVersion" (GetVersionRequest) -> GetVersionResponse = |_| None;
    install_release "DryRun" (InstallReleaseRequest) -> InstallReleaseResponse = |r| (!r.dry_run).then(|| Sent::Install(r.clone()));
    update_release "DryRun" (UpdateReleaseRequest) -> UpdateReleaseResponse = |r| (!r.dry_run).then(|| Sent::Update(r.clone()));
    rollback_release "" (RollbackReleaseRequest) -> RollbackReleaseResponse = |r| Some(Sent::Rollback(r.clone()));
    uninstall_release "" (UninstallReleaseRequest) -> UninstallReleaseResponse = |r| Some(Sent::Uninstall(r.clone()));
    run_release_test "" (TestReleaseRequest) -> Streaming<TestReleaseResponse> = |r| Some(Sent::Test(r.clone()));
}
