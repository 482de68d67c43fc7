//! A tenant's share of this node: its request rate, its open streams and its transfers.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use candor_agent::{Refusal, Tenant, TenantId};
use candor_protocol::Timestamp;
use candor_share::{Permit, Pool};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use tokio_util::sync::CancellationToken;

use crate::{
    Shared,
    auth::Caller,
    lock,
    problem::Problem,
    spool::{Owner, Spool},
};

/// How long a stream may outlive the revocation of its key.
const REVOCATION_POLL: Duration = Duration::from_secs(1);
/// Far more than the poll, to allow for clocks that differ and a database that was out of reach.
const REVOCATION_WINDOW_MS: u64 = 3600 * 1000;
/// Each holds a thread, and tools need threads too.
const TRANSFERS: candor_share::Limits = candor_share::Limits { total: 64, share: 8, deadline: Duration::ZERO };

/// An entry for each tenant that has called, and for each key that has a stream open.
pub struct Limits {
    rates: Mutex<HashMap<TenantId, (u32, DefaultDirectRateLimiter)>>,
    /// The count of a tenant's streams is the count of the clones.
    streams: Mutex<HashMap<TenantId, Arc<()>>>,
    transfers: Pool,
    keys: Mutex<HashMap<String, Weak<CancellationToken>>>,
}

/// Permission to hold a connection open. It is given back when dropped.
pub struct StreamPermit {
    _counted: Arc<()>,
    revoked: Arc<CancellationToken>,
    expires_at: Option<Timestamp>,
    /// Where its large writes wait for the client, and in whose share.
    pub spool: (Spool, Owner),
}

/// Permission to send or receive a tar or a patch.
pub struct TransferPermit {
    pub stream: StreamPermit,
    _thread: Permit,
}

impl Default for Limits {
    fn default() -> Self {
        let (rates, streams, keys) = Default::default();
        Self { rates, streams, transfers: Pool::new("transfers", TRANSFERS), keys }
    }
}

impl Limits {
    pub fn count_request(&self, tenant: &Tenant) -> Result<(), Problem> {
        let Some(per_minute) = tenant.policy().map(|policy| policy.limits.requests_per_minute) else { return Ok(()) };
        let over = |seconds| Refusal::over_limit("requests_per_minute", seconds).into();
        let quota = Quota::per_minute(NonZeroU32::new(per_minute).ok_or_else(|| over(60))?);
        let mut rates = lock(&self.rates);
        if rates.get(tenant.id()).is_some_and(|(made_for, _)| *made_for != per_minute) {
            rates.remove(tenant.id());
        }
        let (_, limiter) = rates.entry(tenant.id().clone()).or_insert_with(|| (per_minute, RateLimiter::direct(quota)));
        limiter.check().map_err(|refused| over(refused.wait_time_from(limiter.clock().now()).as_secs() + 1))
    }

    pub fn open_stream(&self, caller: &Caller) -> Result<StreamPermit, Problem> {
        let mut streams = lock(&self.streams);
        let counted = streams.entry(caller.tenant.id().clone()).or_default();
        if caller.tenant.policy().is_some_and(|policy| Arc::strong_count(counted) > policy.limits.streams as usize) {
            return Err(Refusal::over_limit("streams", 5).into());
        }
        let revoked = caller.key_id.as_ref().map(|id| {
            let mut keys = lock(&self.keys);
            let revoked = keys.get(id).and_then(Weak::upgrade).unwrap_or_default();
            keys.insert(id.clone(), Arc::downgrade(&revoked));
            revoked
        });
        Ok(StreamPermit {
            _counted: counted.clone(),
            revoked: revoked.unwrap_or_default(),
            expires_at: caller.expires_at,
            spool: (caller.exchange.spool().clone(), caller.exchange.owner()),
        })
    }

    /// It is shared, so that it lasts as long as both the connection and the thread that serves it.
    pub fn begin_transfer(&self, caller: &Caller) -> Result<Arc<TransferPermit>, Problem> {
        let stream = self.open_stream(caller)?;
        let thread = match caller.tenant.policy() {
            Some(_) => self.transfers.try_acquire(caller.tenant.id().as_str(), 1),
            None => self.transfers.try_acquire_unshared(1),
        };
        let thread = thread.map_err(|busy| Refusal::over_limit(busy.pool, 5))?;
        Ok(Arc::new(TransferPermit { stream, _thread: thread }))
    }

    /// The outcome of `work`. If it may `wait`, it counts as a stream meanwhile.
    pub async fn waiting<T>(
        &self,
        caller: &Caller,
        wait: Duration,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Problem> {
        if wait.is_zero() { Ok(work.await?) } else { self.open_stream(caller)?.during(work).await }
    }
}

impl StreamPermit {
    /// Returns when the key is revoked, or the key or token expires.
    pub async fn lapsed(&self) {
        match self.expires_at {
            Some(at) => drop(tokio::time::timeout(at.since(Timestamp::now()), self.revoked.cancelled()).await),
            None => self.revoked.cancelled().await,
        }
    }

    /// The outcome of `work`, unless the permit lapses first.
    pub async fn during<T>(&self, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Problem> {
        tokio::select! {
            biased;
            () = self.lapsed() => Err(Problem::unauthorized("The key has lapsed.")),
            outcome = work => Ok(outcome?),
        }
    }
}

/// Asks the store, since a key may be revoked on another node or from the command line.
pub async fn close_revoked_streams(app: Weak<Shared>) {
    loop {
        tokio::time::sleep(REVOCATION_POLL).await;
        let Some(app) = app.upgrade() else { return };
        lock(&app.limits.keys).retain(|_, revoked| revoked.strong_count() > 0);
        if lock(&app.limits.keys).is_empty() {
            continue;
        }
        let since = Timestamp(Timestamp::now().0.saturating_sub(REVOCATION_WINDOW_MS));
        let revoked = app.manager.keys_revoked_since(since).await.unwrap_or_default();
        let keys = lock(&app.limits.keys);
        revoked.iter().filter_map(|id| keys.get(id)?.upgrade()).for_each(|streams| streams.cancel());
    }
}
