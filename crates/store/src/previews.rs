//! Links to sessions' ports. A link's label is 128 random bits, so a plain hash is enough to keep it by.

use candor_protocol::{Preview, Timestamp};

use crate::{
    NodeId, Scope, SessionKey, SessionRow, Store,
    db::{Columns, FromRow, ToArg, Transaction, args, from_row, listing},
    error::{Class, Result, StoreError},
    ids::{dated_id, random, sha256},
    sessions,
};

/// The length of a label, which is in lower-case hex.
pub const LABEL_BYTES: usize = 32;
/// How many hashes one query checks.
const CHECKED_AT_ONCE: usize = 64;

const COLUMNS: &str = "previews.id, port, previews.expires_at";
/// The links that work at the time `$1`. A condition follows.
const LIVE: &str = "FROM previews JOIN heads USING (session) LEFT JOIN api_keys ON api_keys.id = key_id
                    WHERE previews.expires_at > $1 AND NOT closed AND revoked_at IS NULL AND";

/// What a link is kept by. It does not open the link.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LabelHash(String);

impl LabelHash {
    pub fn of(label: &str) -> Self {
        Self(sha256(label))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A link to be made.
#[derive(Clone)]
pub struct NewPreview {
    pub session: SessionKey,
    /// The link ends with this key.
    pub key_id: Option<String>,
    pub port: u16,
    pub expires_at: Timestamp,
    /// The request's `Idempotency-Key`, and the digest of its body.
    pub idempotency: Option<(String, String)>,
}

/// How the making of a link came out.
pub enum PreviewOutcome {
    /// By this request, or by an earlier one with its `Idempotency-Key`.
    Made {
        preview: Preview,
        label: String,
    },
    /// An earlier request had this key and another body.
    KeyReused,
    TooMany,
    NoSession,
}

struct Earlier {
    preview: Preview,
    salt: String,
    request_hash: String,
}

from_row!(Earlier { preview, salt, request_hash });

impl FromRow for Preview {
    fn from_row(row: &mut Columns) -> Result<Self> {
        let (preview_id, port, expires_at): (_, u64, _) = row.read()?;
        Ok(Self { preview_id, port: port.try_into().ok().ok_or(StoreError::new(Class::Damaged))?, expires_at })
    }
}

fn label_from(salt: &str, secret: &str) -> String {
    sha256(format!("{salt}{secret}"))[..LABEL_BYTES].to_owned()
}

impl Scope {
    /// Makes a link, unless its session has `limit` that work.
    pub async fn create_preview(&self, new: NewPreview, limit: usize) -> Result<PreviewOutcome> {
        let (tenant, now) = (self.tenant.clone(), Timestamp::now());
        let create = move |mut tx: Transaction| async move {
            let NewPreview { session, key_id, port, expires_at, idempotency } = new;
            let (key, request_hash) = idempotency.unzip();
            let key_hash = key.as_ref().map(sha256);
            tx.lock(&format!("previews {session}")).await?;
            let is_open =
                "SELECT 1 FROM sessions JOIN heads USING (session) WHERE session = $1 AND tenant = $2 AND NOT closed";
            if tx.optional::<()>(is_open, &args![session, tenant]).await?.is_none() {
                return Ok(PreviewOutcome::NoSession);
            }
            let sql = format!(
                "DELETE FROM previews WHERE session = $2 AND hash NOT IN (SELECT previews.hash {LIVE} session = $2)"
            );
            tx.execute(&sql, &args![now, session]).await?;

            let sql = format!(
                "SELECT {COLUMNS}, salt, request_hash FROM previews WHERE session = $1 AND idempotency_key = $2"
            );
            if let Some((earlier, key)) =
                tx.optional::<Earlier>(&sql, &args![session, key_hash]).await?.zip(key.as_ref())
            {
                let made = PreviewOutcome::Made { preview: earlier.preview, label: label_from(&earlier.salt, key) };
                return Ok(if Some(earlier.request_hash) == request_hash { made } else { PreviewOutcome::KeyReused });
            }
            if tx.one::<u64>("SELECT COUNT(*) FROM previews WHERE session = $1", &args![session]).await? >= limit as u64
            {
                return Ok(PreviewOutcome::TooMany);
            }

            let salt = hex::encode(random::<16>());
            let label = label_from(&salt, &key.unwrap_or_else(|| hex::encode(random::<16>())));
            let (id, hash) = (dated_id("preview", now), sha256(&label));
            let sql = "INSERT INTO previews (hash, id, session, key_id, port, expires_at, salt, idempotency_key, request_hash)
                       VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
            let number = u64::from(port);
            tx.execute(sql, &args![hash, id, session, key_id, number, expires_at, salt, key_hash, request_hash])
                .await?;
            tx.commit().await?;
            Ok(PreviewOutcome::Made { preview: Preview { preview_id: id, port, expires_at }, label })
        };
        self.db.transact(create).await
    }

    /// A page of a session's links that work, oldest first. For the next page, pass the last one's id.
    pub async fn previews(&self, session: SessionKey, after: &str, limit: usize) -> Result<Vec<Preview>> {
        let sql = format!(
            "SELECT {COLUMNS} {LIVE} session IN (SELECT session FROM sessions WHERE session = $2 AND sessions.tenant = $3)
             AND previews.id > $4 ORDER BY previews.id LIMIT $5"
        );
        self.db.all(&sql, &args![Timestamp::now(), session, self.tenant, after, listing(limit)]).await
    }

    /// `None` if the session has no such link.
    pub async fn delete_preview(&self, session: SessionKey, id: &str) -> Result<Option<Preview>> {
        let sql = "DELETE FROM previews WHERE id = $1
                   AND session IN (SELECT session FROM sessions WHERE session = $2 AND tenant = $3)
                   RETURNING id, port, expires_at";
        Ok(self.db.write(sql, &args![id, session, self.tenant]).await?.pop())
    }
}

impl Store {
    /// The link with this hash, if it works now, and its session. Anyone can ask, so it waits in no tenant's share.
    pub async fn find_preview(&self, hash: &LabelHash) -> Result<Option<(Preview, SessionRow)>> {
        let (db, sql) =
            (self.db.in_share("preview lookups"), format!("SELECT {COLUMNS}, session {LIVE} previews.hash = $2"));
        let found: Option<(Preview, SessionKey)> = db.optional(&sql, &args![Timestamp::now(), hash.0]).await?;
        let Some((preview, session)) = found else { return Ok(None) };
        Ok(Some(preview).zip(db.optional(&sessions::select("session = $1"), &args![session]).await?))
    }

    /// Those of `hashes` whose links still work, each with the node that holds its session.
    pub async fn live_previews(&self, hashes: &[&LabelHash]) -> Result<Vec<(LabelHash, Option<NodeId>)>> {
        let places: Vec<_> = (0..CHECKED_AT_ONCE).map(|place| format!("${}", place + 2)).collect();
        let sql = format!("SELECT previews.hash, owner {LIVE} previews.hash IN ({})", places.join(", "));
        let (now, mut live) = (Timestamp::now(), Vec::new());
        for chunk in hashes.chunks(CHECKED_AT_ONCE) {
            // Padded with repeats, so that the statement has one shape.
            let padded = chunk.iter().cycle().take(CHECKED_AT_ONCE).map(|hash| hash.0.to_arg());
            let values: Vec<_> = [now.to_arg()].into_iter().chain(padded).collect();
            let rows: Vec<(String, _)> = self.db.all(&sql, &values).await?;
            live.extend(rows.into_iter().map(|(hash, owner)| (LabelHash(hash), owner)));
        }
        Ok(live)
    }
}
