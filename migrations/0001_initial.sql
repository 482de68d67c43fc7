-- One schema for SQLite and PostgreSQL. Times are milliseconds since the Unix epoch.
-- On SQLite, each BIGINT that is a table's key becomes its rowid, so rows lie in key order with no index beside them.

-- Sequences and totals. A counter's row lock also puts the transactions that use it in order.
CREATE TABLE counters (
    name  TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
INSERT INTO counters (name, value) VALUES ('last_session', 0), ('last_request', 0), ('sessions', 0);

CREATE TABLE sessions (
    session         BIGINT PRIMARY KEY,
    tenant          TEXT NOT NULL,
    id              TEXT NOT NULL,
    format          BIGINT NOT NULL,
    workspace       TEXT NOT NULL,
    managed         BOOLEAN NOT NULL,
    created_at      BIGINT NOT NULL,
    idempotency_key TEXT,
    request_hash    TEXT,
    options         TEXT NOT NULL
);
CREATE UNIQUE INDEX sessions_by_id ON sessions (tenant, id);
CREATE INDEX sessions_by_age ON sessions (tenant, session);
CREATE UNIQUE INDEX sessions_by_idempotency_key ON sessions (tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- What appends change, kept apart from sessions so that many rows share a page.
CREATE TABLE heads (
    session          BIGINT PRIMARY KEY,
    head             BIGINT NOT NULL,
    last_activity    BIGINT NOT NULL,
    owner            BIGINT,
    turn_in_progress BOOLEAN NOT NULL DEFAULT FALSE,
    pending_approval BOOLEAN NOT NULL DEFAULT FALSE,
    closed           BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX heads_by_owner ON heads (owner) WHERE owner IS NOT NULL;
CREATE INDEX heads_in_turn ON heads (session) WHERE turn_in_progress;

-- The journal. A record's place is its session times 2^32, plus its event id.
CREATE TABLE records (
    place BIGINT PRIMARY KEY,
    body  TEXT NOT NULL
);

-- Sessions that are gone, but whose records may not all be.
CREATE TABLE erasures (
    session BIGINT PRIMARY KEY
);

CREATE TABLE failures (
    trace_id TEXT PRIMARY KEY,
    session  BIGINT NOT NULL,
    event    BIGINT NOT NULL
);
CREATE INDEX failures_by_session ON failures (session);

-- A row for each attempt at a model request. The key names the append that brought it, so a repeat adds nothing.
CREATE TABLE ledger (
    tenant             TEXT NOT NULL,
    at                 BIGINT NOT NULL,
    place              BIGINT NOT NULL,
    ordinal            BIGINT NOT NULL,
    session_id         TEXT NOT NULL,
    turn               BIGINT NOT NULL,
    agent              BIGINT NOT NULL,
    model              TEXT NOT NULL,
    purpose            TEXT NOT NULL,
    succeeded          BOOLEAN NOT NULL,
    input_tokens       BIGINT NOT NULL,
    output_tokens      BIGINT NOT NULL,
    cache_read_tokens  BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    unreported_tokens  BIGINT NOT NULL,
    PRIMARY KEY (tenant, at, place, ordinal)
);
CREATE INDEX ledger_by_session ON ledger (tenant, session_id, at, place, ordinal);

-- Empty on SQLite, where a file lock says which node is alive.
CREATE TABLE nodes (
    node       BIGINT PRIMARY KEY,
    joined_at  BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- What one node asks of the node that owns a session.
CREATE TABLE requests (
    id      BIGINT PRIMARY KEY,
    node    BIGINT NOT NULL,
    session BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    taken   BOOLEAN NOT NULL DEFAULT FALSE,
    body    TEXT NOT NULL,
    answer  TEXT
);
CREATE INDEX requests_waiting ON requests (node, id) WHERE NOT taken;

CREATE TABLE tenants (
    tenant     TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    settings   TEXT NOT NULL
);

-- A key with no tenant is an admin's.
CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    tenant     TEXT REFERENCES tenants (tenant) ON DELETE CASCADE,
    label      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);

CREATE TABLE session_tokens (
    hash       TEXT PRIMARY KEY,
    key_id     TEXT REFERENCES api_keys (id) ON DELETE CASCADE,
    session    BIGINT NOT NULL REFERENCES sessions (session) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);
CREATE INDEX session_tokens_by_session ON session_tokens (session);

CREATE TABLE provider_keys (
    tenant     TEXT NOT NULL REFERENCES tenants (tenant) ON DELETE CASCADE,
    provider   TEXT NOT NULL,
    sealed     TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, provider)
);
