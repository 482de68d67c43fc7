//! What each tenant has used. The ledger holds no payload, and outlives the sessions that it counts.

use std::{fmt, str::FromStr};

use candor_protocol::{AgentId, Timestamp, TurnId, Usage};

use crate::{
    Scope, Store, TenantId,
    db::{Arg, Columns, FromRow, ToArg, args, from_row, listing},
    error::Result,
};

/// Counts come from providers. With this cap on each, no sum can overflow.
const MAX_TOKENS: u64 = u32::MAX as u64;

/// About how many rows one transaction deletes.
const DELETE_ROWS: u64 = 1000;

/// One attempt at a model request.
#[derive(Debug, Clone)]
pub struct Charge {
    pub tenant: TenantId,
    pub session_id: String,
    pub turn_id: TurnId,
    pub agent_id: AgentId,
    pub model: String,
    /// `step` or `summary`.
    pub purpose: &'static str,
    pub succeeded: bool,
    pub usage: Usage,
    /// A guess at tokens that were spent, and that the provider did not report.
    pub unreported_tokens: u64,
    pub at: Timestamp,
}

/// A [`Charge`], read back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UsageRow {
    /// Gives the page that follows this row.
    pub cursor: UsageCursor,
    pub session_id: String,
    pub turn_id: TurnId,
    pub agent_id: AgentId,
    pub model: String,
    pub purpose: String,
    pub succeeded: bool,
    pub usage: Usage,
    pub unreported_tokens: u64,
    pub at: Timestamp,
}

/// Which rows to count. The default is all of the tenant's.
#[derive(Debug, Clone, Default)]
pub struct UsageFilter {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    pub session_id: Option<String>,
    pub model: Option<String>,
}

/// A position in the ledger. Clients hold it as text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UsageCursor {
    at: u64,
    place: u64,
    ordinal: u64,
}

/// The text is not a cursor of that listing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected the next_cursor of an earlier page")]
pub struct BadCursor;

impl fmt::Display for UsageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.at, self.place, self.ordinal)
    }
}

impl FromStr for UsageCursor {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let mut parts = text.splitn(3, '-');
        let mut number = || parts.next().and_then(|digits| digits.parse().ok()).ok_or(BadCursor);
        Ok(Self { at: number()?, place: number()?, ordinal: number()? })
    }
}

from_row!(UsageCursor { at, place, ordinal });
from_row!(Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens });
from_row!(UsageRow { cursor, session_id, turn_id, agent_id, model, purpose, succeeded, usage, unreported_tokens, at });

impl FromRow for TurnId {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.read().map(Self)
    }
}

impl FromRow for AgentId {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.read().map(Self)
    }
}

pub(crate) const INSERT: &str = "
    INSERT INTO ledger (tenant, at, place, ordinal, session_id, turn, agent, model, purpose, succeeded,
                        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, unreported_tokens)
    SELECT * FROM {rows} WHERE column1 IS NOT NULL ON CONFLICT DO NOTHING";

impl Charge {
    /// A row for [`INSERT`].
    pub(crate) fn to_row(&self, place: i64, ordinal: i64) -> [Arg<'_>; 15] {
        let tokens = |count: u64| Arg::Int(Some(count.min(MAX_TOKENS) as i64));
        [
            self.tenant.to_arg(),
            self.at.to_arg(),
            Arg::Int(Some(place)),
            Arg::Int(Some(ordinal)),
            self.session_id.to_arg(),
            self.turn_id.0.to_arg(),
            self.agent_id.0.to_arg(),
            self.model.to_arg(),
            self.purpose.to_arg(),
            self.succeeded.to_arg(),
            tokens(self.usage.input_tokens),
            tokens(self.usage.output_tokens),
            tokens(self.usage.cache_read_tokens),
            tokens(self.usage.cache_write_tokens),
            tokens(self.unreported_tokens),
        ]
    }
}

impl UsageFilter {
    /// Takes the tenant, the span, the session and the model as `$1` to `$5`.
    fn condition(&self) -> String {
        // Two spellings, so that the one with a session is planned on its index.
        let session = if self.session_id.is_some() { "session_id = $4" } else { "$4 IS NULL" };
        format!("tenant = $1 AND at >= $2 AND at < $3 AND {session} AND ($5 IS NULL OR model = $5)")
    }

    fn span(&self) -> (u64, u64) {
        (self.from.map_or(0, |from| from.0), self.to.map_or(u64::MAX, |to| to.0))
    }
}

impl Scope {
    /// A page of the ledger, oldest first.
    pub async fn usage(
        &self,
        filter: &UsageFilter,
        cursor: Option<UsageCursor>,
        limit: usize,
    ) -> Result<Vec<UsageRow>> {
        let sql = format!(
            "SELECT at, place, ordinal, session_id, turn, agent, model, purpose, succeeded,
                    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, unreported_tokens, at
             FROM ledger WHERE {} AND (at, place, ordinal) > ($6, $7, $8) ORDER BY ledger.at, place, ordinal LIMIT $9",
            filter.condition()
        );
        let UsageCursor { at, place, ordinal } = cursor.unwrap_or_default();
        let (from, to) = filter.span();
        let (from, limit) = (from.max(at), listing(limit));
        let values = args![self.tenant, from, to, filter.session_id, filter.model, at, place, ordinal, limit];
        self.db.all(&sql, &values).await
    }

    /// The sum of all rows that pass `filter`.
    pub async fn usage_total(&self, filter: &UsageFilter) -> Result<Usage> {
        let sums = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
            .map(|column| format!("CAST(COALESCE(SUM({column}), 0) AS BIGINT)"));
        let sql = format!("SELECT {} FROM ledger WHERE {}", sums.join(", "), filter.condition());
        let (from, to) = filter.span();
        self.db.one(&sql, &args![self.tenant, from, to, filter.session_id, filter.model]).await
    }
}

impl Store {
    /// Goes tenant by tenant, since the ledger's key begins with the tenant.
    pub(crate) async fn prune_ledger(&self, before: Timestamp) -> Result<()> {
        let mut last = None;
        while let Some(tenant) = self.next_tenant_in("ledger", last.as_ref()).await? {
            self.delete_usage(&tenant, before).await?;
            last = Some(tenant);
        }
        Ok(())
    }

    pub(crate) async fn delete_usage(&self, tenant: &TenantId, before: Timestamp) -> Result<()> {
        let last =
            "SELECT MAX(at) FROM (SELECT at FROM ledger WHERE tenant = $1 AND at < $2 ORDER BY at LIMIT $3) AS page";
        while let Some(at) = self.db.one::<Option<Timestamp>>(last, &args![tenant, before, DELETE_ROWS]).await? {
            self.db
                .in_bulk()
                .write::<()>("DELETE FROM ledger WHERE tenant = $1 AND at <= $2", &args![tenant, at])
                .await?;
        }
        self.delete_totals(tenant, before).await
    }
}
