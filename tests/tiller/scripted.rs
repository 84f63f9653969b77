//! A sandbox that misbehaves on cue, behind a wire that can be cut.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};
use windlass::hapi::services::tiller::release_service_server::ReleaseService;
use windlass::hapi::services::tiller::*;
use windlass::hapi::version::Version;
use windlass::sandbox::Sandbox;
use windlass::tiller::{Address, Client, Dial, Error, Patience, Stream, VERSION_HEADER};

use crate::support::{PATIENCE, Server};

/// What to do with the next call other than `GetVersion`.
pub enum Cue {
    Fail(Status),
    Hang,
    /// Do the work, then cut the wire before the reply ends.
    Cut,
    /// Answer a list with these messages.
    List(Vec<ListReleasesResponse>),
}

#[derive(Default)]
pub struct Script {
    pub version: String,
    pub cues: VecDeque<Cue>,
    /// The version header of each call other than `GetVersion`.
    pub seen: Vec<String>,
    /// Where the wire leads. With none, dialling is refused.
    pub address: Option<Address>,
    wire: CancellationToken,
}

#[derive(Clone)]
pub struct Scripted {
    pub sandbox: Sandbox,
    script: Arc<Mutex<Script>>,
    _dir: Arc<TempDir>,
}

type Reply<T> = Result<Response<T>, Status>;

impl Scripted {
    pub async fn start(version: &str) -> (Scripted, Server) {
        let dir = TempDir::new().unwrap();
        let script = Arc::new(Mutex::new(Script { version: version.into(), ..Script::default() }));
        let scripted = Scripted { sandbox: Sandbox::open(dir.path()).unwrap(), script, _dir: Arc::new(dir) };
        let server = scripted.serve().await;
        (scripted, server)
    }

    pub async fn serve(&self) -> Server {
        let server = Server::start(self.clone()).await;
        self.script().address = Some(server.address.clone());
        server
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn cue(&self, cue: Cue) {
        self.script().cues.push_back(cue);
    }

    pub fn calls(&self) -> usize {
        self.script().seen.len()
    }

    pub fn cut(&self) {
        std::mem::take(&mut self.script().wire).cancel();
    }

    pub async fn client(&self) -> Client {
        self.connect(PATIENCE).await.unwrap()
    }

    pub async fn connect(&self, patience: Patience) -> Result<Client, Error> {
        Client::connect_with(Arc::new(self.clone()), None, patience).await
    }

    /// Notes the call and takes its cue. The sandbox behind gets a header that it accepts.
    async fn receive<T>(&self, request: &mut Request<T>) -> Result<Option<Cue>, Status> {
        let header = request.metadata_mut().insert(VERSION_HEADER, "v2".parse().unwrap());
        self.script().seen.push(header.unwrap().to_str().unwrap().into());
        let cue = self.script().cues.pop_front();
        match cue {
            Some(Cue::Fail(status)) => Err(status),
            Some(Cue::Hang) => std::future::pending().await,
            other => Ok(other),
        }
    }

    async fn cut_for_good<T>(self) -> T {
        self.cut();
        std::future::pending().await
    }

    fn streamed<T: Send + 'static>(&self, cue: Option<Cue>, reply: Response<BoxStream<T>>) -> Reply<BoxStream<T>> {
        let Some(Cue::Cut) = cue else { return Ok(reply) };
        // Yielding lets the messages leave before the cut.
        let this = self.clone();
        let cut = async {
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
            this.cut_for_good().await
        };
        Ok(Response::new(reply.into_inner().chain(stream::once(cut)).boxed()))
    }
}

macro_rules! service {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl ReleaseService for Scripted {
            type ListReleasesStream = BoxStream<ListReleasesResponse>;
            type RunReleaseTestStream = BoxStream<TestReleaseResponse>;

            async fn get_version(&self, _: Request<GetVersionRequest>) -> Reply<GetVersionResponse> {
                let version = Version { sem_ver: self.script().version.clone(), ..Version::default() };
                Ok(Response::new(GetVersionResponse { version: Some(version) }))
            }

            async fn list_releases(&self, mut request: Request<ListReleasesRequest>) -> Reply<Self::ListReleasesStream> {
                match self.receive(&mut request).await? {
                    Some(Cue::List(chunks)) => Ok(Response::new(stream::iter(chunks).map(Ok).boxed())),
                    cue => self.streamed(cue, self.sandbox.list_releases(request).await?),
                }
            }

            async fn run_release_test(&self, mut request: Request<TestReleaseRequest>) -> Reply<Self::RunReleaseTestStream> {
                let cue = self.receive(&mut request).await?;
                self.streamed(cue, self.sandbox.run_release_test(request).await?)
            }

            $(async fn $method(&self, mut request: Request<$request>) -> Reply<$response> {
                let cue = self.receive(&mut request).await?;
                let reply = self.sandbox.$method(request).await;
                if cue.is_some() { self.clone().cut_for_good().await } else { reply }
            })*
        }
    };
}

service! {
    get_release_status(GetReleaseStatusRequest) -> GetReleaseStatusResponse;
    get_release_content(GetReleaseContentRequest) -> GetReleaseContentResponse;
    get_history(GetHistoryRequest) -> GetHistoryResponse;
    install_release(InstallReleaseRequest) -> InstallReleaseResponse;
    update_release(UpdateReleaseRequest) -> UpdateReleaseResponse;
    rollback_release(RollbackReleaseRequest) -> RollbackReleaseResponse;
    uninstall_release(UninstallReleaseRequest) -> UninstallReleaseResponse;
}

impl fmt::Display for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the scripted server")
    }
}

impl Dial for Scripted {
    fn dial(&self) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let address = self.script().address.clone().ok_or(io::ErrorKind::ConnectionRefused)?;
            let mut server = address.dial().await?;
            let (near, mut far) = tokio::io::duplex(1 << 16);
            let pump = async move { tokio::io::copy_bidirectional(&mut far, &mut server).await };
            tokio::spawn(self.script().wire.clone().run_until_cancelled_owned(pump));
            Ok(Box::new(near) as Box<dyn Stream>)
        })
    }
}
