//! Git over ssh, against OpenSSH's server.

use std::fs;
use std::process::{Child, Command, Stdio};

use windlass::source::{FetchOptions, Origin, Source};

use crate::support::repo::Repo;
use crate::support::server::Server;
use crate::support::*;

const SSHD: &str = "/usr/sbin/sshd";
const OPT_OUT: &str = "--insecure-skip-host-key-check";

/// Makes `name` and returns its public half, as `TYPE BASE64`.
fn keygen(name: &str, arguments: &[&str]) -> String {
    run(Command::new("ssh-keygen").args(["-q", "-C", "", "-N", "", "-f", name]).args(arguments));
    fs::read_to_string(format!("{name}.pub")).unwrap().trim().to_owned()
}

/// A server for the current user that accepts `keys/id_ed25519`. It has three host keys.
struct Sshd {
    server: Server,
    repo: Repo,
    host_keys: [String; 3],
    /// The server's name in `known_hosts`.
    name: String,
}

impl Sshd {
    fn start() -> Self {
        assert!(fs::exists(SSHD).unwrap(), "{SSHD} is not installed");
        let user = run(Command::new("id").arg("-un"));
        if user == "root" {
            // Run as root, sshd needs the empty folder that its service would have made.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        set_env("USER", user);
        fs::create_dir("keys").unwrap();
        write("./authorized", keygen("keys/id_ed25519", &["-t", "ed25519"]));
        let host_keys = ["ed25519", "ecdsa", "rsa"].map(|kind| keygen(kind, &["-t", kind]));
        let home = home().display().to_string();
        let settings = [
            format!("HostKey {home}/ed25519\nHostKey {home}/ecdsa\nHostKey {home}/rsa"),
            format!("AuthorizedKeysFile {home}/authorized\nSetEnv HOME={home}"),
            "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n".to_owned(),
        ];
        write("./sshd_config", settings.join("\n"));
        let server = Server::inetd("ssh", move || {
            let mut sshd = Command::new(SSHD);
            sshd.args(["-i", "-f", &format!("{home}/sshd_config"), "-E", &format!("{home}/sshd.log")]);
            sshd
        });
        let name = format!("[127.0.0.1]:{}", server.address.port());
        write(".ssh/known_hosts", format!("{name} {}\n", host_keys[0]));
        Self { server, repo: Repo::new(), host_keys, name }
    }

    fn source(&self) -> Source {
        git(self.server.url(&Repo::path()), "master")
    }

    /// The source with `auth_method: ssh`.
    fn keyed_source(&self) -> Source {
        let mut source = self.source();
        let Origin::Git { ssh_key, .. } = &mut source.origin else { unreachable!() };
        *ssh_key = true;
        source
    }
}

fn with_key(path: &str) -> FetchOptions {
    FetchOptions { ssh_key: Some(path.into()), ..patient() }
}

fn use_the_default_key() {
    fs::copy("keys/id_ed25519", ".ssh/id_ed25519").unwrap();
}

#[test]
#[ignore = "needs sshd"]
fn every_kind_of_reference_works() {
    isolated(async {
        let sshd = Sshd::start();
        use_the_default_key();
        sshd.repo.check_references(&patient(), &sshd.server.url(&Repo::path())).await;
    });
}

#[test]
#[ignore = "needs sshd"]
fn the_path_reaches_the_server_as_text() {
    isolated(async {
        let sshd = Sshd::start();
        use_the_default_key();
        let user = std::env::var("USER").unwrap();
        let location = sshd.server.url_as(&user, &format!("{}/it's%20$HOME!", home().display()));
        refused(retrying(2), git(&location, "master"), &["does not appear to be a git repository"]).await;
        fs::rename("repo", "it's $HOME!").unwrap();
        assert_eq!(fetched(patient(), git(location, "master")).await, "master");
    });
}

#[test]
#[ignore = "needs sshd"]
fn the_configured_key_is_a_file_or_a_folder() {
    isolated(async {
        let sshd = Sshd::start();
        keygen("keys/id_ecdsa", &["-t", "ecdsa", "-N", SECRET]);
        keygen("stranger", &["-t", "ed25519"]);
        for path in ["keys/id_ed25519", "~/keys/"] {
            assert_eq!(fetched(with_key(path), sshd.keyed_source()).await, "master");
        }
        refused(with_key("keys"), sshd.source(), &["found no key", "auth_method: ssh"]).await;
        refused(with_key("absent"), sshd.keyed_source(), &["--ssh-key", "absent"]).await;
        refused(with_key("stranger"), sshd.keyed_source(), &["authentication failed", "stranger"]).await;
        refused(with_key("keys/id_ecdsa"), sshd.keyed_source(), &["passphrase"]).await;

        for (name, format) in [("rsa-pem", "PEM"), ("rsa-openssh", "RFC4716")] {
            write("./authorized", keygen(name, &["-t", "rsa", "-b", "2048", "-m", format]));
            assert_eq!(fetched(with_key(name), sshd.keyed_source()).await, "master");
        }
    });
}

#[test]
#[ignore = "needs sshd"]
fn an_agent_can_hold_the_key() {
    struct Agent(Child);
    impl Drop for Agent {
        fn drop(&mut self) {
            self.0.kill().unwrap();
            self.0.wait().unwrap();
        }
    }
    isolated(async {
        let sshd = Sshd::start();
        let socket = home().join("agent");
        let _agent = Agent(Command::new("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap());
        until(|| std::os::unix::net::UnixStream::connect(&socket).is_ok()).await;
        set_env("SSH_AUTH_SOCK", &socket);
        keygen("stranger", &["-t", "ed25519"]);
        run(Command::new("ssh-add").args(["stranger", "keys/id_ed25519"]));
        assert_eq!(fetched(patient(), sshd.source()).await, "master");
    });
}

#[test]
#[ignore = "needs sshd"]
fn any_recorded_host_key_is_enough() {
    isolated(async {
        let sshd = Sshd::start();
        use_the_default_key();
        let options = FetchOptions { known_hosts: Some("hosts".into()), ..patient() };
        for key in &sshd.host_keys {
            write("./hosts", format!("# a comment\n\n{} {key}\n", sshd.name));
            run(Command::new("ssh-keygen").args(["-H", "-f", "hosts"]));
            assert_eq!(fetched(options.clone(), sshd.source()).await, "master", "{key}");
        }
        write("./hosts", format!("other,[127.0.0.?]:* {} note\n", sshd.host_keys[1]));
        assert_eq!(fetched(options, sshd.source()).await, "master");
    });
}

#[test]
#[ignore = "needs sshd"]
fn a_host_that_is_not_trusted_is_refused_unless_the_check_is_off() {
    isolated(async {
        let sshd = Sshd::start();
        use_the_default_key();
        let (name, key) = (&sshd.name, &sshd.host_keys[0]);
        let other = keygen("other", &["-t", "ed25519"]);
        let listing = run(Command::new("ssh-keygen").args(["-l", "-f", "ed25519.pub"]));
        let fingerprint = listing.split(' ').nth(1).unwrap();

        let options = FetchOptions { known_hosts: Some("hosts".into()), ..patient() };
        refused(options.clone(), sshd.source(), &["--known-hosts", "No such file"]).await;
        for (hosts, complaint) in [
            (String::new(), "is not in".to_owned()),
            (format!("127.0.0.1 {key}"), "is not in".to_owned()),
            (format!("*,!{name} {key}"), "is not in".to_owned()),
            (format!("@cert-authority * {key}"), "is not in".to_owned()),
            (format!("{name} {other}"), format!("{fingerprint} differs")),
            (format!("{name} {key}\n@revoked * {key}"), format!("{fingerprint} is revoked")),
        ] {
            write("./hosts", hosts);
            refused(options.clone(), sshd.source(), &[&complaint, "--known-hosts", OPT_OUT]).await;
        }
        fs::remove_file(".ssh/known_hosts").unwrap();
        refused(patient(), sshd.source(), &[".ssh/known_hosts", OPT_OUT]).await;
        assert!(!fs::read_to_string("sshd.log").unwrap().contains("Accepted"));

        let unchecked = FetchOptions { insecure_skip_host_key_check: true, ..options };
        assert_eq!(fetched(unchecked, sshd.source()).await, "master");
    });
}

#[test]
#[ignore = "needs sshd"]
fn silence_times_out_before_and_after_login() {
    isolated(async {
        let sshd = Sshd::start();
        refused(impatient(), git(Server::silent("ssh").url("/repo"), "master"), &["--fetch-timeout"]).await;

        use_the_default_key();
        let key = fs::read_to_string("authorized").unwrap();
        write("./authorized", format!("command=\"read line\" {key}"));
        let options = FetchOptions { timeout: std::time::Duration::from_secs(2), ..patient() };
        refused(options, sshd.source(), &["--fetch-timeout"]).await;
    });
}
