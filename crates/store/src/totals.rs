//! A tenant's recent tokens, at a cost that does not grow through its day.
//!
//! The database's triggers sum the ledger by the minute and by the hour. A sum from any moment on is then the ledger's
//! rows up to the next minute, the minutes up to the next hour, and the hours after that.

use candor_protocol::Timestamp;

use crate::{Scope, Store, TenantId, db::args, error::Result};

const MINUTE: u64 = 60_000;
const HOUR: u64 = 60 * MINUTE;

/// How far back totals are read. They are kept for a day longer, as nodes' clocks differ.
const READ_FOR: u64 = 48 * HOUR;
const KEPT_FOR: u64 = 72 * HOUR;

const LEDGER_SUM: &str = "SELECT COALESCE(SUM(input_tokens + output_tokens + unreported_tokens), 0) FROM ledger
                          WHERE tenant = $1 AND at >= $2 AND at < $3";
const TOTALS_SUM: &str = "SELECT COALESCE(SUM(tokens), 0) FROM token_totals WHERE tenant = $1";

impl Scope {
    /// Input and output tokens, reported or not, from `since` on.
    pub async fn tokens_since(&self, since: Timestamp) -> Result<u64> {
        let totals_from = since.0.max(Timestamp::now().0.saturating_sub(READ_FOR));
        let [minute, hour] = [MINUTE, HOUR].map(|span| totals_from.checked_next_multiple_of(span).unwrap_or(u64::MAX));
        let sql = format!(
            "SELECT CAST(({LEDGER_SUM})
                + ({TOTALS_SUM} AND span = {MINUTE} AND start >= $3 AND start < $4)
                + ({TOTALS_SUM} AND span = {HOUR} AND start >= $4) AS BIGINT)"
        );
        self.db.one(&sql, &args![self.tenant, since, minute, hour]).await
    }
}

impl Store {
    /// Goes tenant by tenant, so that each transaction is short.
    pub(crate) async fn prune_totals(&self) -> Result<()> {
        let before = Timestamp(Timestamp::now().0.saturating_sub(KEPT_FOR));
        let mut last = None;
        while let Some(tenant) = self.next_tenant_in("token_totals", last.as_ref()).await? {
            self.delete_totals(&tenant, before).await?;
            last = Some(tenant);
        }
        Ok(())
    }

    /// Deletes the totals of minutes and hours that were over by `before`.
    pub(crate) async fn delete_totals(&self, tenant: &TenantId, before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM token_totals WHERE tenant = $1 AND start + span <= $2";
        self.db.write::<()>(sql, &args![tenant, before]).await.map(drop)
    }
}
