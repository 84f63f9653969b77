//! Tokens from a file.

use std::path::{Path, PathBuf};

use super::{Caller, digest};
use crate::server::SetupError;

/// A file with `TOKEN [ROLE,ROLE [NAME]]` on each line. The default role is `admin`.
///
/// It is read for each request, so an edit takes effect at once.
pub struct TokenFile(PathBuf);

impl TokenFile {
    /// Checks that the file can be used.
    pub async fn open(path: &Path) -> Result<Self, SetupError> {
        let file = Self(path.into());
        if file.read().await.map_err(SetupError)?.is_empty() {
            return Err(SetupError(format!("{}: there is no token in it", path.display())));
        }
        Ok(file)
    }

    pub(super) async fn find(&self, token: &str) -> Result<Option<Caller>, String> {
        let wanted = digest(token);
        Ok(self.read().await?.into_iter().find(|(known, _)| *known == wanted).map(|(_, caller)| caller))
    }

    async fn read(&self) -> Result<Vec<([u8; 32], Caller)>, String> {
        let name = self.0.display().to_string();
        let bytes = tokio::fs::read(&self.0).await.map_err(|error| format!("{name}: cannot read: {error}"))?;
        let text = crate::decode_text(&bytes, &name)?;
        let entry = |(line, number): (&str, usize)| {
            let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let token = words.next()?;
            let roles = words.next().unwrap_or("admin").split(',').map(Into::into).collect();
            let user = words.next().map_or_else(|| format!("token on line {number}"), Into::into);
            if words.next().is_some() || !token.is_ascii() {
                return Some(Err(format!(
                    "{name}:{number}: expected TOKEN [ROLE,ROLE [NAME]], with the token in ASCII"
                )));
            }
            Some(Ok((digest(token), Caller { attributes: vec![("user_id", user.clone())], name: user, roles })))
        };
        let mut entries: Vec<([u8; 32], Caller)> = Vec::new();
        for (number, found) in text.lines().zip(1..).filter_map(|line| Some((line.1, entry(line)?))) {
            let found = found?;
            if entries.iter().any(|(known, _)| *known == found.0) {
                return Err(format!("{name}:{number}: this token is already on an earlier line"));
            }
            entries.push(found);
        }
        Ok(entries)
    }
}
