//! The bucket that the settings name, and its credentials.

use std::{collections::BTreeMap, env};

use anyhow::Result;
use candor_blobs::Bucket;

use super::{Config, variable};

/// Variables that name a file with a credential in it.
const TOKEN_FILES: [&str; 2] = ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];

impl Config {
    pub fn bucket(&self) -> Result<Option<Bucket>> {
        Ok(self.blobs.bucket(&self.bucket_variables())?)
    }

    /// The `AWS_*` variables, if they are this server's. With no bucket they are the user's, and commands inherit them.
    pub fn bucket_variables(&self) -> BTreeMap<String, String> {
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = names.filter(|name| self.blobs.url.is_some() && name.starts_with("AWS_"));
        names.filter_map(|name| variable(&name).map(|value| (name, value))).collect()
    }

    /// Files that hold the bucket's credentials.
    pub fn bucket_token_files(&self) -> impl Iterator<Item = String> {
        self.bucket_variables()
            .into_iter()
            .filter(|(name, _)| TOKEN_FILES.contains(&name.as_str()))
            .map(|(_, file)| file)
    }
}
