//! Tarball sources: gets the archive and checks its digest.

mod unpack;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use tokio::io::AsyncWriteExt;
use url::Url;

use super::Location;
use super::cache::Job;
use super::error::Problem;
use super::http::{self, Http};
use super::retry::retry;

const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;

/// Unpacks the archive at `location` into the cache, and returns its root.
pub(super) async fn fetch(
    job: &Job,
    http: &Http,
    location: &Location,
    sha256: Option<String>,
    proxy: Option<&Location>,
) -> Result<PathBuf, Problem> {
    let mut file = match location.scheme().map(str::to_ascii_lowercase).as_deref() {
        Some("http" | "https") => {
            let url = http::parse(location)?;
            retry(location, http.retries, || save(job, http, &url, proxy)).await?
        }
        Some("file") => open(job, file_url_path(location)?).await?,
        None => open(job, location.expose().into()).await?,
        Some(_) => return Err(Problem::refused("a tar source must be an http, https or file URL, or a path")),
    };
    job.run(move |job| {
        if let Some(expected) = sha256 {
            let found = digest(job, &mut file)?;
            if !found.eq_ignore_ascii_case(&expected) {
                return Err(Problem::Refused(format!("the archive's sha256 is {found}, but {expected} is required")));
            }
        }
        file.rewind().map_err(unreadable)?;
        unpack::unpack(job, file)
    })
    .await
}

/// The path that a `file://` URL names.
pub(super) fn file_url_path(location: &Location) -> Result<PathBuf, Problem> {
    let path = Url::parse(location.expose()).ok().and_then(|url| url.to_file_path().ok());
    path.ok_or_else(|| Problem::refused("a file URL must have the form file:///absolute/path"))
}

async fn open(job: &Job, path: PathBuf) -> Result<File, Problem> {
    job.run(move |_| {
        // Opening a pipe would wait for a writer, with no way to cancel.
        if !Path::metadata(&path).map_err(unreadable)?.is_file() {
            return Err(Problem::refused("it is not a regular file; a folder needs `type: local`"));
        }
        File::open(&path).map_err(unreadable)
    })
    .await
}

/// Downloads to a file with no name, which cannot be left behind.
async fn save(job: &Job, http: &Http, url: &Url, proxy: Option<&Location>) -> Result<File, Problem> {
    let unwritable = |error| Problem::disk("save the download in TMPDIR,", &std::env::temp_dir(), error);
    let mut body = http.get(url, proxy, MAX_DOWNLOAD_BYTES).await?;
    let mut file = tokio::fs::File::from_std(job.run(move |_| tempfile::tempfile().map_err(unwritable)).await?);
    while let Some(chunk) = body.next().await? {
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    Ok(file.into_std().await)
}

fn digest(job: &Job, file: &mut File) -> Result<String, Problem> {
    let mut hasher = openssl::sha::Sha256::new();
    let mut buffer = [0; 32 << 10];
    file.rewind().map_err(unreadable)?;
    loop {
        job.check()?;
        match file.read(&mut buffer).map_err(unreadable)? {
            0 => return Ok(hex::encode(hasher.finish())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

fn unreadable(error: std::io::Error) -> Problem {
    Problem::Disk(format!("cannot read the archive: {error}"))
}
