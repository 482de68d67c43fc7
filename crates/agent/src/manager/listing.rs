//! Finding a tenant's sessions, and keeping the index of their titles and metadata up to date.

use std::time::Duration;

use candor_protocol::{Session, SessionFilter};
use candor_store::{Labels, Scope, SessionCursor, SessionSearch, StoreError};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::{sleep, timeout};

use super::{Page, SessionManager, page::bad_cursor};
use crate::{Refusal, Tenant};

const MAX_QUERY_BYTES: usize = 256;
const MAX_METADATA_FILTERS: usize = 8;

/// A search indexes what is left itself, so this only keeps that short.
const INDEX_INTERVAL: Duration = Duration::from_secs(10);
/// How long a search works on a backlog, such as that of an upgrade or a restore.
const INDEX_PATIENCE: Duration = Duration::from_secs(20);
const BUSY_PAUSE: Duration = Duration::from_millis(25);

impl SessionManager {
    /// Newest first. A page also ends with the session that takes it past `memory.page_bytes`.
    pub async fn find_sessions(
        &self,
        tenant: &Tenant,
        SessionFilter { q, metadata, order }: SessionFilter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Session>, Refusal> {
        Refusal::bound("q", q.as_deref(), MAX_QUERY_BYTES)?;
        if metadata.len() > MAX_METADATA_FILTERS {
            return Err(Refusal::too_large("metadata", MAX_METADATA_FILTERS, "filters"));
        }
        let parse = |text: &str| text.parse().ok().filter(|after: &SessionCursor| after.order() == order);
        let after = cursor.map(|text| parse(text).ok_or_else(bad_cursor)).transpose()?;
        let labels = Labels { title: q.filter(|q| !q.is_empty()), metadata };
        let scope = self.store().tenant(tenant.id().clone());
        if labels != Labels::default() {
            index_all(&scope).await?;
        }
        let search = SessionSearch { labels, order, after, limit, max_bytes: self.settings().memory.page_bytes as u64 };
        let (rows, next) = scope.search(&search).await.map_err(Refusal::storage)?;
        Ok(Page {
            items: rows.iter().map(|row| self.describe(row)).collect::<Result<_, _>>()?,
            next_cursor: next.map(|next| next.to_string()),
        })
    }

    pub(super) async fn keep_indexing(&self) {
        loop {
            sleep(INDEX_INTERVAL).await;
            while self.index_round().await.inspect_err(|error| tracing::debug!(%error, "indexing waits")) == Ok(true) {}
        }
    }

    /// Indexes a page for each tenant, and says whether any has more. One that fails holds up no other.
    async fn index_round(&self) -> Result<bool, StoreError> {
        let (mut last, mut has_more) = (None, false);
        while let Some(tenant) = self.store().next_unindexed_tenant(last.as_ref()).await? {
            match self.store().tenant(tenant.clone()).index_sessions(labels_of).await {
                Ok(more) => has_more |= more,
                Err(error) => tracing::debug!(%tenant, %error, "a tenant's sessions stay unindexed for now"),
            }
            last = Some(tenant);
        }
        Ok(has_more)
    }
}

/// A search is refused rather than answered from an index that lacks sessions.
async fn index_all(scope: &Scope) -> Result<(), Refusal> {
    let indexing = async {
        loop {
            match scope.index_sessions(labels_of).await {
                Ok(false) => return Ok(()),
                Ok(true) => {}
                // Another node may be at the same page.
                Err(error) if error.is_busy() => sleep(BUSY_PAUSE).await,
                Err(error) => return Err(Refusal::storage(error)),
            }
        }
    };
    // A page may also wait, for far longer, behind the tenant's other large writes.
    timeout(INDEX_PATIENCE, indexing).await.unwrap_or_else(|_| {
        Err(Refusal::unavailable("busy", "Your sessions are still being indexed for search. Try again shortly."))
    })
}

/// It reads only these two fields, so it also works for a session of a newer format. Options that are damaged have none.
fn labels_of(options: &str) -> Labels {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Labelled {
        title: Option<String>,
        metadata: Map<String, Value>,
    }

    let Labelled { title, metadata } = serde_json::from_str(options).unwrap_or_default();
    let metadata = metadata.into_iter().filter_map(|(key, value)| match value {
        Value::String(text) => Some((key, text)),
        Value::Number(_) | Value::Bool(_) => Some((key, value.to_string())),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    });
    Labels { title, metadata: metadata.collect() }
}
