//! Making sessions, empty or with a copy of another's journal.

use candor_protocol::{EventId, Timestamp};

use crate::{
    NodeId, Reservation, Scope, SessionKey, SessionRow, Status, StoreError, TenantId, counters,
    db::{Transaction, args},
    error::{Class, Result},
    ids::sha256,
    journal, options, reservations,
    sessions::{COLUMNS, TABLES, select},
};

/// Well under what PostgreSQL can index.
const MAX_ID_BYTES: usize = 1024;

/// A session to be made.
#[derive(Debug, Clone, Default)]
pub struct NewSession {
    pub id: String,
    /// With `copy`, the session gets the source's format if that is higher.
    pub format: u32,
    pub workspace: String,
    pub managed: bool,
    pub options: String,
    /// The client's key, and a hash of its request. They are remembered for as long as the session is.
    pub idempotency: Option<(String, String)>,
    /// Begin with a copy of the records of another session of this tenant, up to and including this one.
    pub copy: Option<(SessionKey, EventId)>,
    /// Records to begin with, after those of `copy`.
    pub records: Vec<String>,
    pub owner: Option<NodeId>,
    /// How many open sessions the tenant may have, this one included.
    pub max_sessions: Option<u64>,
}

/// What came of asking for a session. Only `New` has changed anything.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Created {
    New(SessionRow),
    /// The same request was made before, or the tenant already has a session with this id.
    Repeat(SessionRow),
    /// The idempotency key came with another request before.
    KeyReused,
    /// The tenant has `max_sessions` already.
    OverLimit,
}

/// What came of asking to reserve a new session's id.
#[derive(Debug)]
pub enum Reserved {
    Granted(Reservation),
    /// There will be no new session, and this is why.
    Answered(Created),
    /// Another request, or upkeep, has the id for now.
    Contested,
}

impl Scope {
    /// Makes a session. This fails as busy while its id is reserved, or a closed one with that id awaits erasure.
    pub async fn create_session(&self, new: NewSession) -> Result<Created> {
        if new.copy.is_none() {
            return self.insert(new, None).await;
        }
        let reservation = match self.reserve_session(new.owner.unwrap_or(NodeId(0)), &new).await? {
            Reserved::Granted(reservation) => reservation,
            Reserved::Answered(answer) => return Ok(answer),
            Reserved::Contested => return Err(StoreError::new(Class::Busy)),
        };
        let created = self.create_reserved(&reservation, new).await;
        if !matches!(created, Ok(Created::New(_))) {
            // If this fails too, the reservation is found abandoned later.
            let _ = self.store.cancel(reservation).await;
        }
        created
    }

    /// The open session that was made with this idempotency key, and the hash of its request.
    pub async fn session_made_with(&self, key: &str) -> Result<Option<(SessionRow, String)>> {
        let sql = format!("{} AND NOT closed", by_idempotency_key());
        self.db.optional(&sql, &args![self.tenant, sha256(key)]).await
    }

    /// The first step in making a session that has files: after it, they can be written, and upkeep leaves them alone.
    pub async fn reserve_session(&self, node: NodeId, new: &NewSession) -> Result<Reserved> {
        check_id(&new.id)?;
        self.store.pair_once().await;
        let Some(hold) = self.store.held_ids.hold(&new.id) else { return Ok(Reserved::Contested) };
        let (tenant, new) = (self.tenant.clone(), new.clone());
        let reserve = move |mut tx| async move {
            if let Some(answer) = refusal_or_repeat(&mut tx, &tenant, &new).await? {
                return Ok(Reserved::Answered(answer));
            }
            let reservation = Reservation::make(&mut tx, node, hold).await?;
            tx.commit().await.map(|()| reservation.map_or(Reserved::Contested, Reserved::Granted))
        };
        self.db.transact(reserve).await
    }

    /// Makes the session that `reservation` is for. Unless it is `New`, the caller cancels the reservation.
    ///
    /// A journal is copied a page to a transaction, and the session appears in one commit at the end.
    pub async fn create_reserved(&self, reservation: &Reservation, mut new: NewSession) -> Result<Created> {
        if let Some((source, through)) = new.copy {
            let source = self.row(source).await?.filter(|row| !row.status.closed).ok_or_else(source_gone)?;
            let through = through.min(source.head);
            (new.copy, new.format) = (Some((source.key, through)), new.format.max(source.format));
            let mut copied = 0;
            while copied < through {
                copied = self.copy_page(source.key, copied, through, reservation.clone()).await?;
            }
        }
        self.insert(new, Some(reservation.clone())).await
    }

    /// Copies the first page of the records after `after`, and gives the id of its last.
    async fn copy_page(&self, from: SessionKey, after: EventId, through: EventId, to: Reservation) -> Result<EventId> {
        let copy = move |mut tx| async move {
            to.confirm(&mut tx).await?;
            let sql = format!(
                "INSERT INTO records (place, body) SELECT place + $3, body FROM records WHERE {} RETURNING place",
                journal::first_page()
            );
            let shift = to.key.place(0) - from.place(0);
            let places: Vec<i64> = tx.all(&sql, &args![from.place(after), from.place(through), shift]).await?;
            let last = after + places.len() as EventId;
            // A gap means that the source is being erased.
            if places.into_iter().max() != Some(to.key.place(last)) {
                return Err(source_gone());
            }
            tx.commit().await.map(|()| last)
        };
        self.db.in_bulk().transact(copy).await
    }

    async fn insert(&self, new: NewSession, reservation: Option<Reservation>) -> Result<Created> {
        check_id(&new.id)?;
        self.store.pair_once().await;
        let tenant = self.tenant.clone();
        let insert = move |mut tx: Transaction| async move {
            // A tenant's creations run one at a time, so what the checks find still holds at the commit.
            tx.lock(&format!("tenant {tenant}")).await?;
            if let Some(answer) = refusal_or_repeat(&mut tx, &tenant, &new).await? {
                return Ok(answer);
            }
            let key = match &reservation {
                Some(reservation) => reservation.redeem(&mut tx).await?,
                None => counters::next_session(&mut tx).await?,
            };
            reservations::check_unreserved(&mut tx, &new.id).await?;
            if let Some((source, _)) = new.copy {
                let sql = "SELECT 1 FROM heads WHERE session = $1 AND NOT closed";
                tx.optional::<()>(sql, &args![source]).await?.ok_or_else(source_gone)?;
            }
            let row = insert_rows(&mut tx, key, tenant, new).await?;
            tx.commit().await.map(|()| Created::New(row))
        };
        let created = self.db.transact(insert).await?;
        if let Created::New(row) = &created {
            self.store.note_newest(row.key).await;
        }
        Ok(created)
    }
}

fn check_id(id: &str) -> Result<()> {
    if id.len() > MAX_ID_BYTES { Err(StoreError::new(Class::Invalid("the session's id is too long"))) } else { Ok(()) }
}

fn by_idempotency_key() -> String {
    format!("SELECT {COLUMNS}, request_hash FROM {TABLES} WHERE tenant = $1 AND idempotency_key = $2")
}

/// The answer to `new`, if that is not a new session.
async fn refusal_or_repeat(tx: &mut Transaction, tenant: &TenantId, new: &NewSession) -> Result<Option<Created>> {
    if let Some((key, hash)) = &new.idempotency {
        match tx.optional::<(SessionRow, String)>(&by_idempotency_key(), &args![tenant, sha256(key)]).await? {
            Some((row, _)) if row.status.closed => {
                tx.execute("UPDATE sessions SET idempotency_key = NULL WHERE session = $1", &args![row.key]).await?;
            }
            Some((row, first)) if first == *hash => return Ok(Some(Created::Repeat(row))),
            Some(_) => return Ok(Some(Created::KeyReused)),
            None => {}
        }
    }
    match tx.optional::<SessionRow>(&select("tenant = $1 AND id = $2"), &args![tenant, new.id]).await? {
        Some(row) if row.status.closed => Err(StoreError::new(Class::Busy)),
        Some(row) => Ok(Some(Created::Repeat(row))),
        None => Ok(is_at_limit(tx, tenant, new.max_sessions).await?.then_some(Created::OverLimit)),
    }
}

async fn is_at_limit(tx: &mut Transaction, tenant: &TenantId, limit: Option<u64>) -> Result<bool> {
    let Some(limit) = limit else { return Ok(false) };
    // The first count reads only an index, and nearly always settles it.
    let open = format!("SELECT COUNT(*) FROM {TABLES} WHERE tenant = $1 AND NOT closed");
    Ok(tx.one::<u64>("SELECT COUNT(*) FROM sessions WHERE tenant = $1", &args![tenant]).await? >= limit
        && tx.one::<u64>(&open, &args![tenant]).await? >= limit)
}

async fn insert_rows(tx: &mut Transaction, key: SessionKey, tenant: TenantId, new: NewSession) -> Result<SessionRow> {
    let NewSession { id, format, workspace, managed, options, owner, idempotency, copy, records, .. } = new;
    let (idempotency_key, request_hash) = idempotency.map(|(key, hash)| (sha256(key), hash)).unzip();
    let (now, version) = (Timestamp::now(), u64::from(format));
    let sql = "INSERT INTO sessions
               (session, tenant, id, format, workspace, managed, created_at, idempotency_key, request_hash, options,
                all_options)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
    let (known, all) = options::columns(&options);
    let known: &str = &known;
    let values = args![key, tenant, id, version, workspace, managed, now, idempotency_key, request_hash, known, all];
    tx.execute(sql, &values).await?;

    let mut head = copy.map_or(0, |(_, through)| through);
    for body in records {
        head += 1;
        tx.execute("INSERT INTO records (place, body) VALUES ($1, $2)", &args![key.place(head), body]).await?;
    }
    let sql = "INSERT INTO heads (session, head, last_activity, owner) VALUES ($1, $2, $3, $4)";
    tx.execute(sql, &args![key, head, now, owner]).await?;
    counters::count_sessions(tx, 1).await?;

    let (created_at, last_activity, status) = (now, now, Status::default());
    Ok(SessionRow {
        key,
        id,
        tenant,
        format,
        workspace,
        managed,
        options,
        created_at,
        last_activity,
        head,
        owner,
        status,
    })
}

fn source_gone() -> StoreError {
    StoreError::new(Class::SourceGone)
}
