//! Mutual TLS with the X.509 v1, name-only certificates of Helm 2's guide.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::ssl::{AlpnError, Ssl, SslAcceptor, SslMethod, SslVerifyMode, SslVersion, select_next_proto};
use openssl::symm::Cipher;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio_openssl::SslStream;
use windlass::tiller::{Address, Client, Dial, Error, Stage, TlsOptions};

use crate::support::{Bench, PATIENCE, assert_says, install, listen};

const VERSIONS: [SslVersion; 2] = [SslVersion::TLS1_2, SslVersion::TLS1_3];

struct Identity {
    cert: X509,
    key: PKey<Private>,
}

static CA: LazyLock<Identity> = LazyLock::new(|| Identity::new("tiller", None, false));
static OTHER_CA: LazyLock<Identity> = LazyLock::new(|| Identity::new("other", None, false));
static SERVER: LazyLock<Identity> = LazyLock::new(|| Identity::new("tiller-server", Some(&CA), false));
static HELM: LazyLock<Identity> = LazyLock::new(|| Identity::new("helm", Some(&CA), false));

impl Identity {
    /// With an issuer, a v1 leaf. Without, an authority.
    fn new(common_name: &str, issuer: Option<&Identity>, expired: bool) -> Identity {
        let identity = Identity::with_alt_name(common_name, issuer, expired, None);
        assert!(issuer.is_none() || (identity.cert.version() == 0 && identity.cert.subject_alt_names().is_none()));
        identity
    }

    fn with_alt_name(
        common_name: &str,
        issuer: Option<&Identity>,
        expired: bool,
        alt_name: Option<&SubjectAlternativeName>,
    ) -> Identity {
        let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("CN", common_name).unwrap();
        let name = name.build();
        let mut cert = X509::builder().unwrap();
        cert.set_serial_number(&BigNum::from_u32(1).unwrap().to_asn1_integer().unwrap()).unwrap();
        cert.set_subject_name(&name).unwrap();
        cert.set_issuer_name(issuer.map_or(&name, |issuer| issuer.cert.subject_name())).unwrap();
        cert.set_pubkey(&key).unwrap();
        cert.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
        cert.set_not_after(&if expired { Asn1Time::from_unix(1) } else { Asn1Time::days_from_now(9) }.unwrap())
            .unwrap();
        if issuer.is_none() {
            cert.set_version(2).unwrap();
            cert.append_extension(BasicConstraints::new().critical().ca().build().unwrap()).unwrap();
        }
        if let Some(alt_name) = alt_name {
            cert.set_version(2).unwrap();
            cert.append_extension(alt_name.build(&cert.x509v3_context(None, None)).unwrap()).unwrap();
        }
        cert.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256()).unwrap();
        Identity { cert: cert.build(), key }
    }
}

struct Files(TempDir);

impl Files {
    fn new() -> Files {
        Files(TempDir::new().unwrap())
    }

    fn write(&self, content: Vec<u8>) -> Option<PathBuf> {
        let path = self.0.path().join(format!("{}.pem", self.0.path().read_dir().unwrap().count()));
        std::fs::write(&path, content).unwrap();
        Some(path)
    }

    fn options(&self, authority: &Identity, own: &Identity) -> TlsOptions {
        TlsOptions {
            verify: true,
            ca_cert: self.write(authority.cert.to_pem().unwrap()),
            cert: self.write(own.cert.to_pem().unwrap()),
            key: self.write(own.key.private_key_to_pem_pkcs8().unwrap()),
            hostname: "tiller-server".into(),
        }
    }
}

/// Puts TLS in front of the sandbox, demanding `h2` and a certificate from [`CA`].
async fn front(bench: &Bench, own: &Identity, version: SslVersion) -> Address {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
    acceptor.set_max_proto_version(Some(version)).unwrap();
    acceptor.set_certificate(&own.cert).unwrap();
    acceptor.set_private_key(&own.key).unwrap();
    acceptor.cert_store_mut().add_cert(CA.cert.clone()).unwrap();
    acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    acceptor.set_alpn_select_callback(|_, offered| select_next_proto(b"\x02h2", offered).ok_or(AlpnError::ALERT_FATAL));
    let (acceptor, behind) = (acceptor.build(), bench.server.address.clone());
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut stream = SslStream::new(Ssl::new(acceptor.context()).unwrap(), stream).unwrap();
            let behind = behind.clone();
            tokio::spawn(async move {
                if Pin::new(&mut stream).accept().await.is_ok() {
                    assert_eq!(stream.ssl().selected_alpn_protocol(), Some(&b"h2"[..]));
                    tokio::io::copy_bidirectional(&mut stream, &mut behind.dial().await.unwrap()).await.ok();
                }
                // Closing with input unread would reset the connection, and some systems then drop the alert.
                stream.get_mut().shutdown().await.ok();
                tokio::io::copy(stream.get_mut(), &mut tokio::io::sink()).await.ok();
            });
        }
    });
    address
}

async fn connect(address: &Address, options: impl Into<Option<TlsOptions>>) -> Result<Client, Error> {
    Client::connect_with(Arc::new(address.clone()), options.into(), PATIENCE).await
}

#[track_caller]
fn assert_fails(result: Result<Client, Error>, expected: Stage, says: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Connect { stage, .. } if stage == expected), "{error}");
    assert_says(error, says);
}

#[tokio::test]
async fn version_1_certificates_work_on_both_sides() {
    for version in VERSIONS {
        let (bench, files) = (Bench::new().await, Files::new());
        let client = connect(&front(&bench, &SERVER, version).await, files.options(&CA, &HELM)).await.unwrap();
        client.install(install("a")).await.unwrap();
        assert_eq!(client.latest_revisions().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn the_server_is_verified_only_when_asked() {
    let (bench, files) = (Bench::new().await, Files::new());
    let sound = files.options(&CA, &HELM);
    let expired = Identity::new("tiller-server", Some(&CA), true);
    for (server, options, says) in [
        (&*SERVER, TlsOptions { hostname: "elsewhere".into(), ..sound.clone() }, "hostname mismatch"),
        (&*SERVER, TlsOptions { hostname: "127.0.0.1".into(), ..sound.clone() }, "IP address mismatch"),
        (&*SERVER, files.options(&OTHER_CA, &HELM), "without --tls-verify"),
        (&*SERVER, TlsOptions { ca_cert: None, ..sound.clone() }, "--tls-ca-cert"),
        (&expired, sound.clone(), "has expired"),
    ] {
        let address = front(&bench, server, SslVersion::TLS1_3).await;
        assert_fails(connect(&address, options.clone()).await, Stage::TlsHandshake, says);
        connect(&address, TlsOptions { verify: false, ..options }).await.unwrap();
    }
}

#[tokio::test]
async fn the_common_name_counts_only_without_a_dns_name() {
    let (bench, files) = (Bench::new().await, Files::new());
    let naming = |hostname: &str| TlsOptions { hostname: hostname.into(), ..files.options(&CA, &HELM) };
    let server = |alt_name: &_| Identity::with_alt_name("tiller-server", Some(&CA), false, Some(alt_name));

    let address = front(&bench, &server(SubjectAlternativeName::new().ip("127.0.0.1")), SslVersion::TLS1_3).await;
    connect(&address, naming("127.0.0.1")).await.unwrap();
    connect(&address, naming("tiller-server")).await.unwrap();

    let address = front(&bench, &server(SubjectAlternativeName::new().dns("other")), SslVersion::TLS1_3).await;
    connect(&address, naming("other")).await.unwrap();
    assert_fails(connect(&address, naming("tiller-server")).await, Stage::TlsHandshake, "hostname mismatch");
}

#[tokio::test]
async fn a_refused_client_certificate_is_named() {
    let (bench, files) = (Bench::new().await, Files::new());
    let (stranger, expired) = (Identity::new("helm", Some(&OTHER_CA), false), Identity::new("helm", Some(&CA), true));
    for version in VERSIONS {
        let address = front(&bench, &SERVER, version).await;
        for own in [&stranger, &expired] {
            assert_fails(connect(&address, files.options(&CA, own)).await, Stage::ClientCertificate, "--tls-cert");
        }
    }
    let address = front(&bench, &SERVER, SslVersion::TLS1_3).await;
    assert_fails(connect(&address, TlsOptions::default()).await, Stage::ClientCertificate, "--tls-cert");
}

#[tokio::test]
async fn tls_on_one_side_only_is_named() {
    let bench = Bench::new().await;
    assert_fails(connect(&bench.server.address, TlsOptions::default()).await, Stage::ServerIsPlaintext, "--tls");
    for version in VERSIONS {
        assert_fails(connect(&front(&bench, &SERVER, version).await, None).await, Stage::ServerWantsTls, "--tls");
    }
}

#[tokio::test]
async fn unusable_files_are_named() {
    let (bench, files) = (Bench::new().await, Files::new());
    let sound = files.options(&CA, &HELM);
    let encrypted = HELM.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"secret").unwrap();
    for (options, says) in [
        (TlsOptions { ca_cert: Some(files.0.path().join("missing.pem")), ..sound.clone() }, "missing.pem"),
        (TlsOptions { cert: files.write(b"text".into()), ..sound.clone() }, "no PEM certificate"),
        (TlsOptions { key: files.write(encrypted), ..sound.clone() }, "no unencrypted PEM private key"),
        (TlsOptions { key: files.options(&CA, &SERVER).key, ..sound.clone() }, "is not the key of"),
        (TlsOptions { key: None, ..sound.clone() }, "together"),
        (TlsOptions { hostname: String::new(), ..sound.clone() }, "--tls-hostname"),
        (TlsOptions { hostname: "a\0b".into(), ..sound.clone() }, "--tls-hostname"),
    ] {
        assert_fails(connect(&bench.server.address, options).await, Stage::TlsFiles, says);
    }
}
