//! Failures of the store. A database's own messages can quote values, so only classes and codes leave this crate.

use std::{fmt, io, path::PathBuf};

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A call failed. If it was a write and the error is transient, the write may still have been committed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoreError {
    pub(crate) class: Class,
    code: Option<Code>,
}

/// What a driver said, before it is reduced to a [`StoreError`].
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) enum DriverError {
    Sqlite(#[from] rusqlite::Error),
    Postgres(#[from] sqlx::Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Busy,
    Full,
    Connection,
    Timeout,
    Disk,
    Closed,
    Refused,
    Damaged,
    Undecryptable,
    SourceGone,
    ReservationLost,
    /// The caller asked for something that cannot be.
    Invalid(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Code {
    Sqlite(i32),
    SqlState(String),
    Io(io::ErrorKind),
    /// The server's own words.
    Detail(&'static str),
}

impl StoreError {
    /// Whether the same call may work later, as against a refusal that it would meet again.
    pub fn is_transient(&self) -> bool {
        matches!(self.class, Class::Busy | Class::Full | Class::Connection | Class::Timeout | Class::Disk)
    }

    /// Whether it waited too long for a lock or a connection.
    pub fn is_busy(&self) -> bool {
        self.class == Class::Busy
    }

    /// Whether a write that failed with this may have been committed all the same.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.class, Class::Connection | Class::Timeout | Class::Disk | Class::Closed)
    }

    /// Whether a copy failed because the session that it was of has been deleted.
    pub fn is_source_gone(&self) -> bool {
        self.class == Class::SourceGone
    }

    /// Whether this node's reservation was taken over, so that its id may be another's by now.
    pub fn is_reservation_lost(&self) -> bool {
        self.class == Class::ReservationLost
    }

    pub(crate) fn is_lock_timeout(&self) -> bool {
        self.sql_state() == Some("55P03")
    }

    /// The SQLSTATE, if PostgreSQL gave one.
    pub(crate) fn sql_state(&self) -> Option<&str> {
        if let Some(Code::SqlState(state)) = &self.code { Some(state) } else { None }
    }

    pub(crate) fn new(class: Class) -> Self {
        Self { class, code: None }
    }

    pub(crate) fn with_detail(class: Class, detail: &'static str) -> Self {
        Self { class, code: Some(Code::Detail(detail)) }
    }
}

impl From<DriverError> for StoreError {
    fn from(error: DriverError) -> Self {
        use DriverError::{Postgres, Sqlite};
        use sqlx::Error::{Database, Io, Protocol, Tls};
        match error {
            Sqlite(rusqlite::Error::SqliteFailure(error, _) | rusqlite::Error::SqlInputError { error, .. }) => {
                Self { class: sqlite_class(error.extended_code), code: Some(Code::Sqlite(error.extended_code)) }
            }
            Sqlite(rusqlite::Error::Utf8Error(..)) => Self::with_detail(Class::Damaged, "a text is not UTF-8"),
            Postgres(Database(error)) => {
                let state = error.code().unwrap_or_default();
                Self { class: postgres_class(&state), code: Some(Code::SqlState(state.into())) }
            }
            Postgres(Io(error)) => Self { class: Class::Connection, code: Some(Code::Io(error.kind())) },
            Postgres(Tls(_)) => Self::with_detail(Class::Connection, "TLS failed"),
            Postgres(Protocol(_)) => Self::with_detail(Class::Connection, "its answer made no sense"),
            _ => Self::new(Class::Refused),
        }
    }
}

fn sqlite_class(extended_code: i32) -> Class {
    match extended_code & 0xff {
        5 | 6 | 7 | 15 => Class::Busy, // BUSY, LOCKED, NOMEM, PROTOCOL
        13 => Class::Full,
        8 | 10 | 14 => Class::Disk, // READONLY, IOERR, CANTOPEN
        11 | 26 => Class::Damaged,  // CORRUPT, NOTADB
        _ => Class::Refused,
    }
}

fn postgres_class(state: &str) -> Class {
    match (state, state.get(..2).unwrap_or_default()) {
        ("53100", _) => Class::Full,
        ("57014", _) => Class::Timeout,
        ("55P03", _) | (_, "40" | "53") => Class::Busy,
        // 25006 is a primary that has become a standby: a new connection may find the new primary.
        ("25P03" | "25006", _) | (_, "08" | "57") => Class::Connection,
        (_, "58") => Class::Disk,
        ("XX001" | "XX002", _) => Class::Damaged,
        _ => Class::Refused,
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.class {
            Class::Busy => "the database is busy",
            Class::Full => "the database's disk is full",
            Class::Connection => "the connection to the database failed",
            Class::Timeout => "the database did not answer in time",
            Class::Disk => "the database cannot use its files",
            Class::Closed => "the store is closed",
            Class::Refused => "the database refused the statement",
            Class::Damaged => "the database is damaged",
            Class::Undecryptable => "the provider key was stored under another secret; store it again",
            Class::SourceGone => "the session to copy no longer exists",
            Class::ReservationLost => "this node lost its lease while it made the session",
            Class::Invalid(reason) => reason,
        })?;
        match &self.code {
            Some(Code::Sqlite(code)) => write!(f, " (SQLite code {code})"),
            Some(Code::SqlState(state)) => write!(f, " (SQLSTATE {state})"),
            Some(Code::Io(kind)) => write!(f, " ({kind})"),
            Some(Code::Detail(detail)) => write!(f, " ({detail})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for StoreError {}

/// The store cannot be opened. Each message names the fix, and none holds the password.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {path}: {cause}. Set data_dir to a folder that this user can write.")]
    DataDir { path: PathBuf, cause: io::Error },
    #[error(
        "database_url is not a PostgreSQL URL. Write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, with any \
         punctuation in the password percent-encoded, or leave it out to use SQLite."
    )]
    BadUrl,
    #[error("there is no database at {0}. Give this command the server's --config and variables.")]
    Missing(PathBuf),
    /// `place` is a file, or a database with its host and port.
    #[error("cannot open {place}: {cause}. {fix}")]
    Database { place: String, cause: String, fix: &'static str },
    #[error(
        "the database has schema version {found}, and this Candor knows only up to {known}. Run a newer Candor, or \
         restore a backup from before the upgrade."
    )]
    NewerSchema { found: i64, known: i64 },
    #[error(
        "migration {0} in the database is not this Candor's. Give Candor a database of its own, or run the build that \
         made this one."
    )]
    ForeignSchema(i64),
}

/// This process cannot become a node.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(
        "another Candor server is using {0}, or a command is: `candor`, `candor run`, or an editor's `candor acp`. \
         Stop it, choose another data_dir, or set database_url to run several nodes on PostgreSQL."
    )]
    InUse(PathBuf),
    #[error("cannot use {path}: {cause}. Set data_dir to a folder that this user can write.")]
    DataDir { path: PathBuf, cause: io::Error },
    #[error("cannot register this node: {0}")]
    Store(StoreError),
    #[error("cannot start the journal's writer: {0}. Raise the limits on processes and open files.")]
    Writer(io::Error),
}

/// `data_dir` is not fit to serve from.
#[derive(Debug, thiserror::Error)]
pub enum VolumeError {
    #[error("data_dir cannot be written ({0}). Free some space, or mend its permissions.")]
    NotWritable(io::ErrorKind),
    #[error("data_dir is not the folder that the other nodes use. Mount the same volume on every node.")]
    NotShared,
    #[error("cannot tell which nodes are alive: {0}")]
    Store(StoreError),
}
