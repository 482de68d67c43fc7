//! Listing a tenant's sessions: by title and metadata, newest first or by last activity.
//!
//! A query walks one index, and looks each session up in the others. It is written with subqueries and no join, so that
//! the choice of that index is made here, from counts, and is the same on both databases.

use std::{fmt, str::FromStr};

use candor_protocol::{SessionOrder, Timestamp};

use crate::{
    BadCursor, Labels, Scope, SessionKey, SessionRow,
    db::{Arg, ToArg, args, from_row, listing},
    error::Result,
    labels::{fitting, is_among, list_of},
    sessions::select,
};

/// Fewer matches than this are quicker to sort than to pick out of all sessions in their order.
const FEW: u64 = 2000;

/// Which sessions to list, and how many.
#[derive(Debug, Clone, Default)]
pub struct SessionSearch {
    /// Only sessions that have been [indexed](Scope::index_sessions) are found by these.
    pub labels: Labels,
    pub order: SessionOrder,
    pub after: Option<SessionCursor>,
    pub limit: usize,
    /// A page also ends with the session that takes its options to this many bytes.
    pub max_bytes: u64,
}

/// A session's place in a listing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SessionCursor {
    session: SessionKey,
    /// Only in the order of activity.
    active_at: Option<Timestamp>,
}

from_row!(SessionCursor { session, active_at });

impl SessionCursor {
    pub fn order(&self) -> SessionOrder {
        if self.active_at.is_some() { SessionOrder::Activity } else { SessionOrder::Created }
    }
}

impl fmt::Display for SessionCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.session)?;
        self.active_at.map_or(Ok(()), |at| write!(f, "_{}", at.0))
    }
}

impl FromStr for SessionCursor {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let (session, at) = text.split_once('_').map_or((text, None), |(session, at)| (session, Some(at)));
        let active_at = at.map(|at| at.parse().map(Timestamp).or(Err(BadCursor))).transpose()?;
        Ok(Self { session: SessionKey(session.parse().or(Err(BadCursor))?), active_at })
    }
}

/// One thing that a session must have: a row of `table` that meets `condition`.
struct Filter {
    table: &'static str,
    condition: String,
}

impl Filter {
    /// A condition on the row `s` of the index that is walked.
    fn holds(&self) -> String {
        format!("(SELECT TRUE FROM {} WHERE session = s.session AND {})", self.table, self.condition)
    }
}

impl Scope {
    /// A page of open sessions, and where the next begins if there is one.
    pub async fn search(&self, search: &SessionSearch) -> Result<(Vec<SessionRow>, Option<SessionCursor>)> {
        let (terms, title) = (search.labels.terms(&self.tenant), search.labels.folded_title());
        let texts: Vec<_> = terms.chain(title).collect();
        let before = search.after.map_or(SessionKey(i64::MAX), |after| after.session);
        let before_time = search.after.and_then(|after| after.active_at).unwrap_or(Timestamp(u64::MAX));
        let limit = listing(search.limit.saturating_add(1));
        // `$1` to `$4`, then one for each filter, and last any list of the few sessions that can match.
        let fixed = args![self.tenant, before, before_time, limit];
        let mut values: Vec<_> = fixed.into_iter().chain(texts.iter().map(ToArg::to_arg)).collect();

        let mut filters = self.filters(&search.labels, fixed.len() + 1);
        // Each filter's index is in the order of creation, so in that order a lone one is as good as its list.
        let is_in_order = search.order == SessionOrder::Created && !filters.is_empty();
        let few = if is_in_order && filters.len() == 1 { None } else { self.few_matches(&filters, &values).await? };
        let walked = match &few {
            Some(list) => {
                values.push(list.to_arg());
                Some(Filter { table: "heads", condition: is_among(self.db.is_shared(), values.len()) })
            }
            None => is_in_order.then(|| filters.remove(0)),
        };
        let (page, order) = match search.order {
            SessionOrder::Created => (newest(walked, &filters), "session DESC"),
            SessionOrder::Activity => (latest(walked, &filters), "at DESC, session DESC"),
        };
        let size = "SELECT CAST(COALESCE(octet_length(all_options), octet_length(options)) AS BIGINT)
                    FROM sessions WHERE session = page.session";
        let sql = format!("SELECT session, at, ({size}) FROM ({page}) AS page ORDER BY {order}");
        let mut found: Vec<(SessionCursor, u64)> = self.db.all(&sql, &values).await?;

        let (length, total) = (fitting(&found, search.max_bytes).min(search.limit), found.len());
        found.truncate(length);
        let keys: Vec<_> = found.iter().map(|(place, _)| place.session).collect();
        Ok((self.rows(&keys).await?, found.last().filter(|_| length < total).map(|(last, _)| *last)))
    }

    /// Those of the metadata come first, since they cost the least to count. `first` is the number of the first's argument.
    fn filters(&self, labels: &Labels, first: usize) -> Vec<Filter> {
        let last = first + labels.metadata.len();
        let terms = (first..last).map(|n| Filter { table: "session_terms", condition: format!("term = ${n}") });
        let find = if self.db.is_shared() { "strpos" } else { "instr" };
        let condition = format!("tenant = $1 AND {find}(title, ${last}) > 0");
        terms.chain(labels.title.is_some().then_some(Filter { table: "session_titles", condition })).collect()
    }

    /// A list of the sessions that pass one of the filters, if there is one that few pass.
    async fn few_matches(&self, filters: &[Filter], values: &[Arg<'_>]) -> Result<Option<String>> {
        for Filter { table, condition } in filters {
            let sql = format!(
                "SELECT COUNT(*), COALESCE(string_agg(CAST(session AS TEXT), ','), '')
                 FROM (SELECT session FROM {table} WHERE {condition} LIMIT {FEW}) AS matches"
            );
            if let (..FEW, list) = self.db.one::<(u64, String)>(&sql, values).await? {
                return Ok(Some(list));
            }
        }
        Ok(None)
    }

    /// In the order of `keys`, less those that have been closed meanwhile.
    async fn rows(&self, keys: &[SessionKey]) -> Result<Vec<SessionRow>> {
        let (is_listed, list) = (is_among(self.db.is_shared(), 1), list_of(keys));
        let mut rows: Vec<SessionRow> =
            self.db.all(&select(&format!("{is_listed} AND NOT closed")), &args![list]).await?;
        rows.sort_by_cached_key(|row| keys.iter().position(|key| *key == row.key));
        Ok(rows)
    }
}

fn all_hold(filters: &[Filter]) -> String {
    filters.iter().map(|filter| format!(" AND {}", filter.holds())).collect()
}

fn newest(walked: Option<Filter>, others: &[Filter]) -> String {
    let Filter { table, condition } = walked.unwrap_or(Filter { table: "sessions", condition: "tenant = $1".into() });
    format!(
        "SELECT session, CAST(NULL AS BIGINT) AS at FROM {table} AS s WHERE {condition} AND session < $2 {}
         AND (SELECT NOT closed FROM heads WHERE session = s.session) ORDER BY session DESC LIMIT $4",
        all_hold(others)
    )
}

fn latest(walked: Option<Filter>, others: &[Filter]) -> String {
    let (others, page) = (all_hold(others), "(at, session) < ($3, $2) ORDER BY at DESC, session DESC LIMIT $4");
    let sessions = match walked {
        Some(Filter { table, condition }) => format!(
            "SELECT session, (SELECT last_activity FROM heads WHERE session = s.session AND NOT closed) AS at
             FROM {table} AS s WHERE {condition} {others}"
        ),
        // `session_activity` is exact for the sessions that no node holds. The others are few, and have an index.
        None => format!(
            "SELECT * FROM (
                 SELECT session, at FROM session_activity AS s WHERE tenant = $1 {others}
                 AND (SELECT owner IS NULL AND NOT closed FROM heads WHERE session = s.session) AND {page}
             ) AS resting
             UNION ALL
             SELECT session, last_activity FROM heads AS s WHERE owner IS NOT NULL AND NOT closed
             AND (SELECT tenant FROM sessions WHERE session = s.session) = $1 {others}"
        ),
    };
    format!("SELECT session, at FROM ({sessions}) AS found WHERE {page}")
}
