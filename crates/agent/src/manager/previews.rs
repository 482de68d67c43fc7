//! Making, listing and deleting the links to a session's ports. `open_previews.rs` follows them.

use std::time::Duration;

use candor_protocol::{Preview, PreviewRequest, Timestamp};
use candor_session::record::Idempotency;
use candor_store::{NewPreview, PreviewOutcome};

use super::{Page, SessionHandle, admission::key_reused, open_previews::needs_runner, page::bad_cursor};
use crate::Refusal;

const DEFAULT_SECONDS: u64 = 3600;
const MAX_SECONDS: u64 = 7 * 24 * 3600;
const MAX_PREVIEWS: usize = 100;

impl SessionHandle {
    /// Makes a link, and gives its label. The link ends with the key `key_id`, and by `not_after`.
    pub async fn create_preview(
        &self,
        PreviewRequest { port, expires_in_seconds }: PreviewRequest,
        idempotency: Option<Idempotency>,
        key_id: Option<String>,
        not_after: Option<Timestamp>,
    ) -> Result<(Preview, String), Refusal> {
        let seconds = expires_in_seconds.unwrap_or(DEFAULT_SECONDS);
        Refusal::within("port", port.into(), u16::MAX.into())?;
        Refusal::within("expires_in_seconds", seconds, MAX_SECONDS)?;
        let (store, node) = (self.store(), self.manager.services.node.id());
        if self.row.on_runner().is_none() && store.has_other_nodes(node).await.map_err(Refusal::storage)? {
            return Err(needs_runner());
        }
        let asked = Timestamp::now().plus(Duration::from_secs(seconds));
        let expires_at = not_after.map_or(asked, |limit| limit.min(asked));
        let idempotency = idempotency.map(|Idempotency { key, digest }| (key, digest));
        let new = NewPreview { session: self.row.key, key_id, port, expires_at, idempotency };
        match store.tenant(self.row.tenant.clone()).create_preview(new, MAX_PREVIEWS).await.map_err(Refusal::storage)? {
            PreviewOutcome::Made { preview, label } => Ok((preview, label)),
            PreviewOutcome::KeyReused => Err(key_reused()),
            PreviewOutcome::NoSession => Err(Refusal::not_found("session")),
            PreviewOutcome::TooMany => {
                let detail = format!("A session can have {MAX_PREVIEWS} previews. Delete one, or let one expire.");
                Err(Refusal::conflict("too_many_previews", detail))
            }
        }
    }

    /// The links that work, oldest first.
    pub async fn previews(&self, cursor: Option<&str>, limit: usize) -> Result<Page<Preview>, Refusal> {
        if cursor.is_some_and(|cursor| !is_preview_id(cursor)) {
            return Err(bad_cursor());
        }
        let scope = self.manager.store().tenant(self.row.tenant.clone());
        let previews = scope.previews(self.row.key, cursor.unwrap_or_default(), limit + 1).await;
        Ok(Page::of(previews.map_err(Refusal::storage)?, limit, |preview| preview.preview_id.clone()))
    }

    /// Ends a link and its connections: here at once, and on other nodes at their next check.
    pub async fn delete_preview(&self, id: &str) -> Result<Preview, Refusal> {
        let missing = || Refusal::not_found("preview");
        let scope = self.manager.store().tenant(self.row.tenant.clone());
        let id = Some(id).filter(|id| is_preview_id(id)).ok_or_else(missing)?;
        let deleted = scope.delete_preview(self.row.key, id).await.map_err(Refusal::storage)?.ok_or_else(missing)?;
        self.manager.previews.end_where(|open| open.preview == deleted);
        Ok(deleted)
    }
}

fn is_preview_id(text: &str) -> bool {
    text.strip_prefix("preview_").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
