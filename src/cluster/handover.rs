//! How another program reaches the same cluster with the same rights.

use std::path::PathBuf;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

/// It has no `Debug`, since it can hold a token.
pub(crate) enum Handover {
    /// The service account of the pod in which this process runs.
    Pod,
    /// Kubeconfigs, of which there is at least one, and the context that was chosen.
    Files { files: Vec<PathBuf>, context: String },
    /// A token, and a kubeconfig with no credentials that could outrank it.
    Token { kubeconfig: String, token: String },
}

impl Handover {
    pub(super) fn token(config: &kube::Config, token: &str) -> Self {
        let mut cluster = json!({"server": config.cluster_url.to_string().trim_end_matches('/')});
        if config.accept_invalid_certs {
            cluster["insecure-skip-tls-verify"] = json!(true);
        } else if let Some(certificates) = &config.root_cert {
            let pem = |der| openssl::x509::X509::from_der(der).and_then(|certificate| certificate.to_pem()).ok();
            let bundle: Vec<u8> = certificates.iter().filter_map(|der| pem(der)).flatten().collect();
            cluster["certificate-authority-data"] = json!(STANDARD.encode(bundle));
        }
        if let Some(name) = &config.tls_server_name {
            cluster["tls-server-name"] = json!(name);
        }
        if let Some(proxy) = &config.proxy_url {
            cluster["proxy-url"] = json!(proxy.to_string());
        }
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "windlass",
            "clusters": [{"name": "windlass", "cluster": cluster}],
            "contexts": [{"name": "windlass", "context": {"cluster": "windlass"}}],
        });
        Self::Token { kubeconfig: kubeconfig.to_string(), token: token.trim().into() }
    }
}
