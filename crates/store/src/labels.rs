//! The index of sessions' titles and metadata, which `search.rs` reads.
//!
//! The database's triggers list a session as unindexed whenever its options are written, also by an older node. Indexing
//! comes later, so it is no part of any commit of a journal.

use crate::{
    Scope, SessionKey, Store, StoreError, TenantId,
    db::{ToArg, Transaction, args},
    error::{Class, Result},
    ids::sha256,
};

/// One transaction indexes this many sessions, or stops at the one that takes it past so many bytes of options or terms.
const PAGE_SESSIONS: u64 = 256;
const PAGE_BYTES: u64 = 512 << 10;
const PAGE_TERMS: usize = 1024;

/// 128 bits, in hex.
const TERM_LENGTH: usize = 32;

/// What a session is found by, or what a search asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels {
    /// A search finds the titles that hold this, in any letter case.
    pub title: Option<String>,
    /// Keys and their values. A search finds the sessions that have them all.
    pub metadata: Vec<(String, String)>,
}

impl Labels {
    /// The title in one letter case. Neither database can do that for all of Unicode, whatever its locale.
    pub(crate) fn folded_title(&self) -> Option<String> {
        // By way of the upper case, ß is ss and ς is σ. İ leaves a combining dot behind.
        let lower = self.title.as_ref()?.chars().flat_map(char::to_lowercase);
        let folded = lower.flat_map(char::to_uppercase).flat_map(char::to_lowercase).filter(|&c| c != '\u{307}');
        // The store escapes some control characters with digits, which a search would then find.
        Some(folded.map(|c| if c.is_control() { ' ' } else { c }).collect())
    }

    pub(crate) fn terms(&self, tenant: &TenantId) -> impl Iterator<Item = String> {
        self.metadata.iter().map(move |(key, value)| {
            let mut hash = sha256(format!("{tenant}/{}/{key}{value}", key.len()));
            hash.truncate(TERM_LENGTH);
            hash
        })
    }
}

impl Store {
    /// The first tenant after this one that has an unindexed session.
    pub async fn next_unindexed_tenant(&self, after: Option<&TenantId>) -> Result<Option<TenantId>> {
        self.next_tenant_in("unindexed_sessions", after).await
    }
}

impl Scope {
    /// Indexes a page of this tenant's unindexed sessions by the labels that `read` finds in their options, and says
    /// whether there may be more. With none, it costs one read. It passes over a session that another transaction has
    /// locked, and fails as busy if that leaves none.
    pub async fn index_sessions(&self, read: fn(&str) -> Labels) -> Result<bool> {
        let sql =
            "SELECT session, (SELECT CAST(octet_length(options) AS BIGINT) FROM sessions WHERE session = u.session)
                   FROM unindexed_sessions AS u WHERE tenant = $1 ORDER BY session LIMIT $2";
        let sizes: Vec<(SessionKey, u64)> = self.db.all(sql, &args![self.tenant, PAGE_SESSIONS]).await?;
        if sizes.is_empty() {
            return Ok(false);
        }
        let page: Vec<_> = sizes.iter().take(fitting(&sizes, PAGE_BYTES)).map(|(session, _)| *session).collect();
        let tenant = self.tenant.clone();
        let index = move |mut tx| async move {
            let indexed = index(&mut tx, &tenant, &page, read).await?;
            tx.commit().await.map(|()| indexed)
        };
        let indexed = self.db.in_bulk().transact(index).await?;
        if indexed == 0 {
            return Err(StoreError::with_detail(Class::Busy, "another transaction has locked the sessions"));
        }
        Ok(indexed < sizes.len() || sizes.len() as u64 == PAGE_SESSIONS)
    }
}

/// How many of these there are up to and including the one that takes their sizes to `bytes`.
pub(crate) fn fitting<T>(sized: &[(T, u64)], bytes: u64) -> usize {
    let mut sum = 0;
    let fills = |(_, size): &(T, u64)| {
        sum += size;
        sum >= bytes
    };
    sized.iter().position(fills).map_or(sized.len(), |last| last + 1)
}

/// Gives how many of `page` it got to.
async fn index(
    tx: &mut Transaction,
    tenant: &TenantId,
    page: &[SessionKey],
    read: fn(&str) -> Labels,
) -> Result<usize> {
    // The lock keeps the options as they are until the session is no longer listed as unindexed. Waiting for one
    // would keep the others locked meanwhile, and so their patches out.
    let lock = if tx.is_shared() { "FOR NO KEY UPDATE SKIP LOCKED" } else { "" };
    let (is_listed, list) = (is_among(tx.is_shared(), 1), list_of(page));
    let sql = format!("SELECT session, options FROM sessions WHERE {is_listed} ORDER BY session {lock}");
    let (mut done, mut titles, mut terms) = (Vec::new(), Vec::new(), Vec::new());
    for (session, options) in tx.all::<(SessionKey, String)>(&sql, &args![list]).await? {
        if terms.len() >= PAGE_TERMS {
            break;
        }
        let labels = read(&options);
        titles.extend(labels.folded_title().map(|title| (session, title)));
        terms.extend(labels.terms(tenant).map(|term| (session, term)));
        done.push(session);
    }
    let list = list_of(&done);
    for table in ["unindexed_sessions", "session_titles", "session_terms"] {
        tx.execute(&format!("DELETE FROM {table} WHERE {is_listed}"), &args![list]).await?;
    }
    let titles: Vec<_> = titles.iter().map(|(key, title)| [key.to_arg(), tenant.to_arg(), title.to_arg()]).collect();
    let sql = "INSERT INTO session_titles (session, tenant, title) SELECT * FROM {rows} WHERE column1 IS NOT NULL";
    tx.over::<(), _>(sql, &titles).await?;
    let terms: Vec<_> = terms.iter().map(|(key, term)| [key.to_arg(), term.to_arg()]).collect();
    let sql = "INSERT INTO session_terms (session, term) SELECT * FROM {rows} WHERE column1 IS NOT NULL";
    tx.over::<(), _>(sql, &terms).await?;
    Ok(done.len())
}

/// The condition that `session` is among those that the argument with this number [lists](list_of). The statement is the
/// same however many they are.
pub(crate) fn is_among(on_postgres: bool, argument: usize) -> String {
    match on_postgres {
        true => format!("session = ANY (CAST(string_to_array(${argument}, ',') AS BIGINT[]))"),
        false => format!("session IN (SELECT value FROM json_each('[' || ${argument} || ']'))"),
    }
}

pub(crate) fn list_of(keys: &[SessionKey]) -> String {
    keys.iter().map(SessionKey::to_string).collect::<Vec<_>>().join(",")
}
