//! Works through one queue of the outbox: takes what is due, sends it, and records what came of it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use candor_protocol::Timestamp;
use candor_share::{Limits, Pool};
use candor_store::{Attempted, Message, NodeId, Queue, Store, Vault};
use metrics::{counter, histogram};
use reqwest::{StatusCode, Url};
use tokio::{
    sync::Notify,
    task::{JoinError, JoinSet},
    time::{Instant, sleep},
};

use crate::{
    OutboxSettings, Receivers,
    receiver::{MAX_RECEIVERS, Receiver, is_operators},
    sender::{Fault, Sender},
    signature::SigningKey,
};

/// How many of a queue's messages are on their way at once, each of another session.
const AT_ONCE: usize = 8;
/// A tenant's share has room for all of its receivers to stall. Each of the operator's receivers has a share too.
const CONNECTIONS: Limits =
    Limits { total: 2048, share: (AT_ONCE * MAX_RECEIVERS) as u32, deadline: Duration::from_secs(60) };
/// A failed attempt keeps its place for up to this long, which bounds the requests, writes and log lines that a dead
/// receiver with a long queue can cause.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
const STORAGE_PAUSE: Duration = Duration::from_secs(1);

/// What the workers of all queues share.
pub struct Delivery {
    pub store: Store,
    pub vault: Option<Vault>,
    pub receivers: Receivers,
    pub settings: OutboxSettings,
    /// This node, unless it has lost its lease.
    node: Box<dyn Fn() -> Option<NodeId> + Send + Sync>,
    sender: Sender,
    connections: Pool,
}

impl Delivery {
    pub fn new(
        store: Store,
        vault: Option<Vault>,
        receivers: Receivers,
        settings: OutboxSettings,
        node: Box<dyn Fn() -> Option<NodeId> + Send + Sync>,
    ) -> Self {
        let connections = Pool::new("webhook connections", CONNECTIONS);
        Self { store, vault, receivers, settings, node, sender: Sender::default(), connections }
    }

    /// Returns once nothing is due or on its way. A node must run only one for each queue.
    pub async fn work_through(self: &Arc<Self>, queue: &Queue, woken: &Notify) {
        let (mut sending, mut busy) = (JoinSet::new(), HashSet::new());
        loop {
            if let Some(node) = (self.node)().filter(|_| busy.len() < AT_ONCE) {
                // If the store cannot be read, the dispatcher's next survey wakes this queue again.
                let taken = self.store.take_messages(node, queue, &busy, AT_ONCE - busy.len()).await;
                for message in taken.unwrap_or_default() {
                    busy.insert(message.session);
                    sending.spawn(self.clone().attempt(queue.clone(), message));
                }
            }
            let first = tokio::select! {
                biased;
                first = sending.join_next() => first,
                () = woken.notified() => continue,
            };
            let Some(first) = first else { return };
            let ended = [first].into_iter().chain(std::iter::from_fn(|| sending.try_join_next()));
            let attempts: Vec<_> = ended.filter_map(outcome_of).collect();
            // To go on without this would be to send the same messages again and again.
            while let Err(error) = self.store.record_attempts(queue, &attempts).await {
                tracing::debug!(tenant = %queue.tenant, %error, "a webhook's attempt cannot be recorded");
                sleep(STORAGE_PAUSE).await;
            }
            attempts.iter().for_each(|attempt| _ = busy.remove(&attempt.session));
        }
    }

    async fn attempt(self: Arc<Self>, queue: Queue, message: Message) -> Attempted {
        let (origin, sent) = match self.receiver(&queue).await {
            Ok(Some(receiver)) => (receiver.origin(), self.send(&queue, &receiver, &message).await),
            Ok(None) => {
                count_dropped("removed", 1);
                return Attempted { session: message.session, event: message.event, retry_at: None };
            }
            Err(cause) => ("unknown".to_owned(), Err(Fault::NotSent(cause))),
        };
        let outcome = sent.as_ref().map_or_else(Fault::label, |()| "delivered");
        let owner = if is_operators(&queue.receiver) { "operator" } else { "tenant" };
        counter!("candor_webhook_attempts_total", "receiver" => owner, "outcome" => outcome).increment(1);
        let retry_at = sent.err().and_then(|fault| self.after_failure(&queue, &origin, &message, &fault));
        if let Some(retry_at) = retry_at {
            // The clock counts whole milliseconds, and the message must be due once this is over.
            sleep((retry_at.since(Timestamp::now()) + Duration::from_millis(1)).min(FAILURE_PAUSE)).await;
        }
        Attempted { session: message.session, event: message.event, retry_at }
    }

    /// The queue's receiver as it is now, so that a new secret signs the next attempt. `None` if the tenant's policy no
    /// longer has it.
    async fn receiver(&self, Queue { tenant, receiver: id }: &Queue) -> Result<Option<Receiver>, String> {
        if is_operators(id) {
            // Another node may have it, while the settings are being changed.
            let receiver = self.receivers.get(id).ok_or("its URL is not among this node's `[[webhooks]]`")?;
            return Ok(Some(receiver.clone()));
        }
        let stored = self.store.tenant(tenant.clone()).webhook(id).await.map_err(|error| error.to_string())?;
        let Some((url, sealed)) = stored else { return Ok(None) };
        let secret = self.vault.as_ref().and_then(|vault| vault.unseal_webhook(tenant, &url, &sealed));
        let secret = secret.ok_or("its secret was stored under a CANDOR_SECRET_KEY that this node does not have")?;
        let url = Url::parse(&url).map_err(|error| error.to_string())?;
        Ok(Some(Receiver { id: id.clone(), url, secret: SigningKey::parse(&secret)? }))
    }

    async fn send(&self, queue: &Queue, receiver: &Receiver, message: &Message) -> Result<(), Fault> {
        // No tenant's name holds a space.
        let share = if is_operators(&receiver.id) { format!("to {}", receiver.id) } else { queue.tenant.to_string() };
        let _permit = self.connections.acquire(&share).await.map_err(|busy| Fault::NotSent(busy.to_string()))?;
        let began = Instant::now();
        let sent = self.sender.send(receiver, &message.body, Duration::from_millis(self.settings.timeout_ms)).await;
        histogram!("candor_webhook_attempt_seconds").record(began.elapsed());
        sent
    }

    /// Logs the failure, and says when to try again, if at all.
    fn after_failure(&self, queue: &Queue, origin: &str, message: &Message, fault: &Fault) -> Option<Timestamp> {
        let asked = if let Fault::Status { retry_after, .. } = fault { *retry_after } else { None };
        let (retry_at, reason) = match fault {
            Fault::Status { status: StatusCode::GONE, .. } => (None, "gone"),
            _ => (self.settings.retry_at(message, Timestamp::now(), asked), "expired"),
        };
        let (tenant, event_id, attempts) = (&queue.tenant, message.event, message.failures.saturating_add(1));
        match retry_at {
            Some(retry_at) if attempts.is_power_of_two() => {
                tracing::warn!(%tenant, origin, event_id, attempts, %retry_at, cause = %fault, "a webhook failed");
            }
            Some(_) => {}
            None => {
                // The body holds no payload, and is the only trace left of the message.
                let body = &message.body;
                tracing::error!(%tenant, origin, attempts, cause = %fault, %body, "a webhook is given up");
                count_dropped(reason, 1);
            }
        }
        retry_at
    }
}

pub fn count_dropped(reason: &'static str, messages: u64) {
    counter!("candor_webhooks_dropped_total", "reason" => reason).increment(messages);
}

/// What a task returned, unless the runtime is shutting down. If it panicked, so does the caller.
pub fn outcome_of<T>(joined: Result<T, JoinError>) -> Option<T> {
    match joined.map_err(JoinError::try_into_panic) {
        Ok(outcome) => Some(outcome),
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => None,
    }
}
