//! Local folders, options, and how locations are printed.

use std::time::Duration;

use windlass::source::{FetchOptions, Fetcher, Location, Origin, Source};

use crate::support::*;

fn local(path: &str, subpath: &str) -> Source {
    at(subpath, Origin::Local { path: path.into() })
}

#[test]
fn a_local_source_is_unconfined_and_needs_no_temporary_folder() {
    isolated(async {
        write("charts/app/Chart.yaml", "inside");
        write("other/Chart.yaml", "outside");
        set_env("TMPDIR", home().join("absent"));

        let chart = Fetcher::new(patient()).unwrap().fetch(&local("charts", "app")).await.unwrap();
        assert_eq!((chart.path, chart.root), ("charts/app".into(), None));
        assert_eq!(fetched(patient(), local("charts/app", ".")).await, "inside");
        assert_eq!(fetched(patient(), local("charts", "../other")).await, "outside");
        assert_eq!(fetched(patient(), local("absent", home().join("other").to_str().unwrap())).await, "outside");

        write("app.tar", tarball::Tarball::chart().finish());
        refused(patient(), tar("app.tar"), &["TMPDIR", "absent"]).await;
    });
}

#[test]
fn a_missing_chart_is_reported_with_what_is_there() {
    isolated(async {
        write("charts/keystone/Chart.yaml", "");
        write("charts/infra/mariadb/Chart.yaml", "");
        write("docs/README", "");
        let both = "charts at infra/mariadb, keystone";
        refused(patient(), local("charts", "infra/maria"), &["\"infra/maria\" does not exist", both]).await;
        refused(patient(), local("charts/keystone", "keystone"), &["`subpath: .`"]).await;
        refused(patient(), local("docs", "."), &["has no Chart.yaml", "holds README"]).await;
        refused(patient(), local("docs", "README"), &["is not a folder"]).await;
        refused(patient(), local("absent", "."), &["absent", "working directory"]).await;
    });
}

#[test]
fn bad_options_are_named_by_their_flags() {
    isolated(async {
        write("./junk.pem", "junk");
        for (options, flag) in [
            (FetchOptions { ca_file: Some("absent.pem".into()), ..patient() }, "--ca-file"),
            (FetchOptions { ca_file: Some("junk.pem".into()), ..patient() }, "--ca-file"),
            (FetchOptions { timeout: Duration::ZERO, ..patient() }, "--fetch-timeout"),
        ] {
            assert_says(&Fetcher::new(options).unwrap_err(), &[flag]);
        }
    });
}

#[test]
fn a_location_is_printed_without_its_secrets() {
    for (text, shown) in [
        ("https://host/a.tgz", "https://host/a.tgz"),
        ("https://me:hunter2@host/a.tgz", "https://***@host/a.tgz"),
        ("https://hunter2@host/repo", "https://***@host/repo"),
        ("https://me:hunter2/@hunter2@host/a", "https://***@host/a"),
        ("https://me:hunter2?x@host/a", "https://***"),
        ("https://host/a?token=hunter2", "https://host/a?***"),
        ("https://host/a?user=me@there&token=hunter2", "https://***"),
        ("https://host/a#hunter2", "https://host/a#***"),
        ("me:hunter2@proxy:3128", "***@proxy:3128"),
        ("me:hunter2://x@proxy", "***@proxy"),
        ("git::https://me:hunter2@host/a", "***@host/a"),
        ("host/a?token=hunter2", "host/a?***"),
        ("/srv/job@2/charts", "/srv/job@2/charts"),
    ] {
        assert_eq!(Location::new(text).to_string(), shown);
        assert_eq!(format!("{:?}", Location::new(text)), format!("{shown:?}"));
    }
}
