//! Reading committed entries back from the store.

use std::{sync::LazyLock, time::Duration};

use candor_protocol::EventId;
use candor_session::record::Entry;
use candor_share::{Limits, Pool};
use candor_store::{SessionKey, Store};

use crate::{Refusal, RefusalKind};

/// A page of more bytes than this is decoded on a blocking thread, where it delays no stream.
const SMALL_PAGE_BYTES: usize = 32 * 1024;

/// They share out this process's processors, so there is one pool however many stores are open.
static DECODERS: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("journal decoders", Limits { total: 4, share: 1, deadline: Duration::from_secs(60) }));

/// One page of committed entries. It is empty only at the end. `store` should be [`Store::on_behalf_of`] the tenant.
pub async fn read(store: &Store, session: SessionKey, after: EventId, through: EventId) -> Result<Vec<Entry>, Refusal> {
    if after >= through {
        return Ok(Vec::new());
    }
    let rows = store.read(session, after, through).await.map_err(Refusal::storage)?;
    if rows.iter().map(|(_, body)| body.len()).sum::<usize>() <= SMALL_PAGE_BYTES {
        return decode(&rows, after);
    }
    // In a task of its own, so that a reader who stops polling keeps no place in the pool.
    let share = store.share().to_owned();
    let decoding = tokio::spawn(async move { DECODERS.run(&share, move || decode(&rows, after)).await? });
    decoding.await.unwrap_or_else(|error| {
        tracing::error!(%error, "a page of a journal could not be decoded");
        Err(Refusal::internal())
    })
}

/// To skip a record would be to guess at effects, so one that cannot be read stops the reader.
fn decode(rows: &[(EventId, String)], after: EventId) -> Result<Vec<Entry>, Refusal> {
    let decode = |((id, body), expected): (&(EventId, String), EventId)| {
        // The parser's own message can quote the record.
        let cause = match Entry::decode(*id, body) {
            Ok(entry) if *id == expected => return Ok(entry),
            Ok(_) => "it is missing".to_owned(),
            Err(error) => format!("{:?} error at byte {}", error.classify(), error.column()),
        };
        Err(unreadable(expected, &cause))
    };
    rows.iter().zip(after + 1..).map(decode).collect()
}

fn unreadable(id: EventId, cause: &str) -> Refusal {
    let detail = format!("Event {id} of this session is damaged, or was written by a newer version ({cause}).");
    Refusal::new(RefusalKind::Internal, "unreadable_journal", detail)
}

/// Hands `visit` each committed entry in a range, a page at a time. It fails if the journal ends early, for example
/// because the session is being erased, so that a part never passes for the whole.
pub async fn scan(
    store: &Store,
    session: SessionKey,
    mut after: EventId,
    through: EventId,
    mut visit: impl FnMut(Entry),
) -> Result<(), Refusal> {
    while after < through {
        let page = read(store, session, after, through).await?;
        let Some(last) = page.last() else {
            let is_erased = store.row(session).await.map_err(Refusal::storage)?.is_none();
            return Err(if is_erased { Refusal::not_found("session") } else { unreadable(after + 1, "it is missing") });
        };
        after = last.id;
        page.into_iter().for_each(&mut visit);
    }
    Ok(())
}

/// The committed entry with this id.
pub async fn entry(store: &Store, session: SessionKey, id: EventId) -> Result<Entry, Refusal> {
    read(store, session, id.saturating_sub(1), id).await?.pop().ok_or_else(|| Refusal::not_found("event"))
}

#[cfg(test)]
mod tests {
    use candor_protocol::Timestamp;
    use candor_session::record::{Author, Record};
    use candor_store::{Created, NewSession, TenantId};

    use super::*;

    #[tokio::test]
    async fn a_scan_that_ends_early_says_why() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None).await.unwrap();
        let entry = Entry { id: 1, at: Timestamp::now(), by: Author::SESSION, record: Record::Text("Hello.".into()) };
        let new = NewSession { id: "s".into(), records: vec![entry.encode().unwrap()], ..NewSession::default() };
        let Ok(Created::New(row)) = store.tenant(TenantId::local()).create_session(new).await else { panic!() };
        let scan_through = async |through| scan(&store, row.key, 0, through, drop).await;

        assert_eq!(scan_through(1).await, Ok(()));
        assert_eq!(scan_through(2).await, Err(unreadable(2, "it is missing")));
        store.erase(row.key).await.unwrap();
        assert_eq!(scan_through(1).await, Err(Refusal::not_found("session")));
    }
}
