//! Requests to the bucket. Each waits in a tenant's share, has a deadline, and is counted.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use candor_share::{Limits, Pool, blocking};
use candor_store::Blobs;
use futures_util::{TryStreamExt, stream};
use object_store::{
    ObjectMeta, ObjectStoreExt,
    aws::AmazonS3,
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};

use crate::{BlobError, BucketFault};

/// Well above the largest image that is kept. It bounds what one object can make a node hold.
const MAX_BLOB_BYTES: usize = 8 << 20;
const KEYS_PER_PAGE: usize = 1000;
const REQUESTS: u32 = 64;
const REQUESTS_PER_TENANT: u32 = 16;
/// How many requests one copy or erasure has under way.
const AT_ONCE: usize = 8;

/// The S3 bucket and prefix that `blobs.url` names. Clones share one client.
#[derive(Clone)]
pub struct Bucket {
    shared: Arc<Shared>,
    /// Whose share its requests wait in. It is empty for the server's own work.
    tenant: Arc<str>,
}

struct Shared {
    client: AmazonS3,
    name: String,
    prefix: String,
    timeout: Duration,
    requests: Pool,
    /// Whether the latest request failed, so that an outage is logged once.
    is_failing: AtomicBool,
}

/// An object that a listing found.
pub(crate) struct Listed {
    /// What follows the folder that was listed.
    pub name: String,
    pub age: Duration,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.shared.name, self.shared.prefix)
    }
}

impl Bucket {
    pub(crate) fn new(client: AmazonS3, name: &str, prefix: String, timeout: Duration) -> Self {
        let requests =
            Pool::new("bucket requests", Limits { total: REQUESTS, share: REQUESTS_PER_TENANT, deadline: timeout });
        let shared = Shared { client, name: name.to_owned(), prefix, timeout, requests, is_failing: false.into() };
        Self { shared: Arc::new(shared), tenant: "".into() }
    }

    /// The same bucket, with requests that wait in this tenant's share.
    pub fn on_behalf_of(&self, tenant: &str) -> Self {
        Self { shared: self.shared.clone(), tenant: tenant.into() }
    }

    pub(crate) async fn put(&self, key: &str, bytes: Bytes) -> Result<(), BlobError> {
        if bytes.len() > MAX_BLOB_BYTES {
            return Err(BlobError::TooLarge);
        }
        let put = async { Ok(self.shared.client.put(&self.path(key)?, bytes.into()).await?) };
        self.request("put", put).await.map(drop)
    }

    /// The blob `id` in `folder`, checked against its hash.
    pub(crate) async fn get(&self, folder: &str, id: &str) -> Result<Vec<u8>, BlobError> {
        let get = async {
            let object = self.shared.client.get(&self.path(&format!("{folder}{id}"))?).await?;
            let mut bytes = Vec::with_capacity(object.meta.size.min(MAX_BLOB_BYTES as u64) as usize);
            let mut chunks = object.into_stream();
            while let Some(chunk) = chunks.try_next().await? {
                if bytes.len() + chunk.len() > MAX_BLOB_BYTES {
                    return Err(BlobError::Damaged);
                }
                bytes.extend_from_slice(&chunk);
            }
            let (found, bytes) = blocking(move || (Blobs::id_of(&bytes), bytes)).await;
            if found == id { Ok(bytes) } else { Err(BlobError::Damaged) }
        };
        self.request("get", get).await
    }

    /// The bytes stay inside the S3 server.
    pub(crate) async fn copy(&self, from: &str, to: &str) -> Result<(), BlobError> {
        self.request("copy", async { Ok(self.shared.client.copy(&self.path(from)?, &self.path(to)?).await?) }).await
    }

    /// An object that is not there counts as deleted.
    pub(crate) async fn delete(&self, key: &str) -> Result<(), BlobError> {
        match self.request("delete", async { Ok(self.shared.client.delete(&self.path(key)?).await?) }).await {
            Err(BlobError::Missing) => Ok(()),
            outcome => outcome,
        }
    }

    /// Runs `work` on each object below `folder`, a few at a time, until one fails.
    pub(crate) async fn for_each<Work: Future<Output = Result<(), BlobError>>>(
        &self,
        folder: &str,
        work: impl Fn(Listed) -> Work,
    ) -> Result<(), BlobError> {
        // A page is read only between batches of work, so its request is never left waiting to be polled.
        let mut token = None;
        loop {
            let (page, next) = self.page(folder, token).await?;
            a_few_at_a_time(page, &work).await?;
            if next.is_none() {
                return Ok(());
            }
            token = next;
        }
    }

    pub(crate) async fn is_empty(&self, folder: &str) -> Result<bool, BlobError> {
        Ok(self.page(folder, None).await?.0.is_empty())
    }

    /// Also gives the token of the next page, if there is one.
    async fn page(&self, folder: &str, page_token: Option<String>) -> Result<(Vec<Listed>, Option<String>), BlobError> {
        let prefix = format!("{}{folder}", self.shared.prefix);
        let options = PaginatedListOptions { max_keys: Some(KEYS_PER_PAGE), page_token, ..Default::default() };
        let list = async { Ok(self.shared.client.list_paginated(Some(&prefix), options).await?) };
        let page = self.request("list", list).await?;
        let listed = |object: ObjectMeta| {
            let age = std::time::SystemTime::from(object.last_modified).elapsed().unwrap_or_default();
            Some(Listed { name: object.location.as_ref().strip_prefix(&prefix)?.to_owned(), age })
        };
        Ok((page.result.objects.into_iter().filter_map(listed).collect(), page.page_token))
    }

    fn path(&self, key: &str) -> Result<Path, object_store::Error> {
        Ok(Path::parse(format!("{}{key}", self.shared.prefix))?)
    }

    async fn request<T>(
        &self,
        operation: &'static str,
        send: impl Future<Output = Result<T, BlobError>>,
    ) -> Result<T, BlobError> {
        let _permit = self.shared.requests.acquire(&self.tenant).await?;
        let began = Instant::now();
        // Boxed, or every future that may reach the bucket would carry room for it.
        let outcome = tokio::time::timeout(self.shared.timeout, Box::pin(send)).await;
        let outcome = outcome.unwrap_or(Err(BlobError::Bucket { fault: BucketFault::TimedOut, cause: None }));
        let label = match &outcome {
            Ok(_) => "ok",
            Err(BlobError::Missing) => "missing",
            Err(BlobError::Damaged) => "damaged",
            Err(_) => "failed",
        };
        metrics::counter!("candor_blob_requests_total", "operation" => operation, "outcome" => label).increment(1);
        metrics::histogram!("candor_blob_request_seconds", "operation" => operation).record(began.elapsed());
        let was_failing = self.shared.is_failing.swap(label == "failed", Relaxed);
        if let (Err(BlobError::Bucket { fault, cause }), false) = (&outcome, was_failing) {
            let cause = cause.as_ref().map(tracing::field::display);
            tracing::warn!(bucket = %self, operation, cause, "the image store {fault}");
        }
        outcome
    }
}

/// Runs `work` on each item, [`AT_ONCE`] at a time, until one fails.
pub(crate) async fn a_few_at_a_time<T, Work: Future<Output = Result<(), BlobError>>>(
    items: Vec<T>,
    work: impl Fn(T) -> Work,
) -> Result<(), BlobError> {
    stream::iter(items.into_iter().map(Ok)).try_for_each_concurrent(AT_ONCE, work).await
}
