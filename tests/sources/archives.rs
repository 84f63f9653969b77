//! Formats, damage, limits and confinement of tarballs.

use std::fs;
use std::process::Command;

use ::tar::EntryType;
use windlass::source::{Fetcher, Location, Origin, Source};

use crate::support::tarball::{CHART, Tarball, bzip2, gzip, xz};
use crate::support::*;

/// The name is the same whatever the format, since the content decides.
fn saved(archive: &[u8]) -> Source {
    write("./chart.tgz", archive);
    tar("chart.tgz")
}

#[test]
fn the_format_is_found_by_content() {
    isolated(async {
        let plain = Tarball::chart().finish();
        assert_eq!(fetched(patient(), saved(&plain)).await, CHART);
        assert_eq!(fetched(patient(), tar(format!("file://{}/chart.tgz", home().display()))).await, CHART);
        for compress in [gzip, bzip2, xz] {
            let whole = compress(&plain);
            let in_two_streams = [compress(&plain[..515]), compress(&plain[515..])].concat();
            let padded = [whole.as_slice(), &[0; 512]].concat();
            for archive in [whole, in_two_streams, padded] {
                assert_eq!(fetched(patient(), saved(&archive)).await, CHART);
            }
        }
    });
}

#[test]
fn an_archive_made_by_git_unpacks_with_its_long_names() {
    isolated(async {
        let long = format!("app/{}", "n".repeat(200));
        write(format!("repo/{long}"), "long");
        repo::Repo::new();
        repo::Repo::git(&["archive", "--output=../git.tgz", "master"]);
        let fetcher = Fetcher::new(patient()).unwrap();
        let root = fetcher.fetch(&tar("git.tgz")).await.unwrap().root.unwrap();
        assert_eq!(names(&root), ["app", "noise"]);
        assert_eq!(fs::read(root.join(long)).unwrap(), b"long");
    });
}

#[test]
fn the_digest_must_match() {
    isolated(async {
        let archive = gzip(&Tarball::chart().finish());
        saved(&archive);
        let pinned = |digest: &str| {
            at("app", Origin::Tar { location: Location::new("chart.tgz"), sha256: Some(digest.into()), proxy: None })
        };
        let (right, wrong) = (hex::encode(openssl::sha::sha256(&archive)), "0".repeat(64));
        assert_eq!(fetched(patient(), pinned(&right)).await, CHART);
        refused(patient(), pinned(&wrong), &["sha256", &right, &wrong]).await;
    });
}

#[test]
fn a_packaged_chart_is_told_its_subpath() {
    isolated(async {
        let source = at(".", saved(&Tarball::chart().file("app/charts/sub/Chart.yaml", b"").finish()).origin);
        refused(patient(), source, &["`subpath: app`"]).await;
    });
}

#[test]
fn what_is_not_an_archive_is_refused() {
    isolated(async {
        for page in ["<html>log in</html>".to_owned(), format!("<html>{SECRET}").repeat(100)] {
            refused(patient(), saved(page.as_bytes()), &["not a tar archive"]).await;
        }
        refused(patient(), saved(b""), &["empty"]).await;
        refused(patient(), tar("absent.tgz"), &["absent.tgz", "No such file"]).await;
        run(Command::new("mkfifo").arg("pipe"));
        refused(patient(), tar("pipe"), &["not a regular file"]).await;
        refused(patient(), tar("."), &["type: local"]).await;
        refused(patient(), tar(server::Server::silent("ftp").url("/a.tgz")), &["http, https or file"]).await;
    });
}

#[test]
fn no_shortened_or_corrupted_archive_passes_for_a_whole_one() {
    isolated(async {
        let plain = Tarball::chart().file("app/values.yaml", &noise(2000)).finish();
        for length in [1024, 1100, 2048, plain.len() - 1024] {
            refused(patient(), saved(&plain[..length]), &["cut off"]).await;
        }
        for mut archive in [gzip(&plain), bzip2(&plain), xz(&plain)] {
            for length in [archive.len() / 2, archive.len() - 2] {
                refused(patient(), saved(&archive[..length]), &["damaged or cut off"]).await;
            }
            let in_the_checksum = archive.len() - 5;
            archive[in_the_checksum] ^= 0x10;
            refused(patient(), saved(&archive), &["damaged or cut off"]).await;
        }
    });
}

#[test]
fn size_and_entry_count_are_limited() {
    isolated(async {
        let huge = Tarball::chart().header(EntryType::Regular, "app/huge", "", 3 << 30);
        refused(patient(), saved(&huge.finish()), &["unpacked source exceeds", "2147483648 bytes"]).await;

        let one_file = Tarball::chart().file("big", &vec![0; 8 << 20]);
        let read_often = (0..300).fold(one_file, |archive, n| archive.hard_link(&format!("app/{n}"), "big"));
        refused(patient(), saved(&read_often.finish()), &["unpacked source exceeds"]).await;

        let long_name = Tarball::chart().header(EntryType::GNULongName, "name", "", 5 << 20).data(&vec![b'a'; 5 << 20]);
        refused(patient(), saved(&long_name.finish()), &["header or padding exceeds"]).await;

        let deep = Tarball::chart().header(EntryType::GNULongName, "name", "", 1 << 20).data(&b"a/".repeat(1 << 19));
        refused(patient(), saved(&deep.file("name", b"").finish()), &["name exceeds"]).await;

        let folder = Tarball::chart().header(EntryType::Directory, "app", "", 0).finish();
        let many = gzip(&folder[1024..1536].repeat(1000)).repeat(201);
        refused(patient(), saved(&many), &["200000 entries"]).await;
    });
}

#[test]
fn nothing_may_leave_the_root() {
    isolated(async {
        write("outside/kept", "kept");
        let outside = home().join("outside").display().to_string();
        let (kept, new) = (format!("{outside}/kept"), format!("{outside}/new"));
        let (leaves, chart) = ("leaves the source's root", Tarball::chart);
        for (archive, complaint) in [
            (chart().file("../../../new", b"x"), leaves),
            (chart().file("app/../../new", b"x"), leaves),
            (chart().file(&new, b"x"), leaves),
            (chart().symlink("app/values.yaml", &kept), leaves),
            (chart().symlink("app/values.yaml", "../../dangling"), leaves),
            (chart().symlink("app/out", "up/..").symlink("app/up", ".."), leaves),
            (chart().symlink("app/up", "..").hard_link("up", "app/up"), leaves),
            (chart().hard_link("app/values.yaml", &kept), leaves),
            (chart().hard_link("app/values.yaml", "../kept"), leaves),
            (chart().symlink("out", &outside).hard_link("app/x", "out/kept"), "not name an earlier file"),
            (chart().symlink("out", &outside).file("out/new", b"x"), "both a folder and a file or link"),
            (chart().symlink("app", &outside).file("app/new", b"x"), "both a folder and a file or link"),
            (chart().header(EntryType::Fifo, "app/pipe", "", 0), "a device or a pipe"),
        ] {
            refused(patient(), saved(&archive.finish()), &[complaint]).await;
        }
        // A later entry replaces a link instead of writing through it.
        let replaced = chart().symlink("app/Chart.yaml", &kept).file("app/Chart.yaml", b"later");
        assert_eq!(fetched(patient(), saved(&replaced.finish())).await, "later");
        for subpath in ["..", "app/../..", &outside] {
            refused(patient(), at(subpath, tar("chart.tgz").origin), &[leaves]).await;
        }
        assert_eq!(names(outside.as_ref()), ["kept"]);
        assert_eq!(fs::read(kept).unwrap(), b"kept");
    });
}

#[test]
fn links_within_the_archive_work() {
    isolated(async {
        let archive = Tarball::chart()
            .header(EntryType::Directory, "./", "", 0)
            .symlink("app/charts/toolkit", "../../toolkit")
            .file("./toolkit/Chart.yaml", b"toolkit")
            .hard_link("app/copy", "./toolkit/Chart.yaml")
            .hard_link("app/copy", "app/copy")
            .symlink("loop", "loop")
            .symlink("dangling", "nowhere")
            .symlink("current", "app");
        let fetcher = Fetcher::new(patient()).unwrap();
        let chart = fetcher.fetch(&at("current", saved(&archive.finish()).origin)).await.unwrap();
        for name in ["charts/toolkit/Chart.yaml", "copy"] {
            assert_eq!(fs::read(chart.path.join(name)).unwrap(), b"toolkit");
        }
        assert_eq!(chart.path.canonicalize().unwrap(), chart.root.unwrap().join("app"));
    });
}
