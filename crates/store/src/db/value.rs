//! Values on their way into statements and out of rows, the same on both databases.

use std::borrow::Cow;

use candor_protocol::Timestamp;
use rusqlite::types::{FromSql, Value};
use sqlx::{Row as _, ValueRef as _, postgres::PgRow};

use crate::error::{Class, Result, StoreError};

/// A statement's argument. A NULL has a type too, because PostgreSQL prepares a statement for its arguments' types.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Int(Option<i64>),
    Bool(Option<bool>),
    Text(Option<&'a str>),
}

impl Arg<'_> {
    pub(super) fn null(self) -> Self {
        match self {
            Self::Int(_) => Self::Int(None),
            Self::Bool(_) => Self::Bool(None),
            Self::Text(_) => Self::Text(None),
        }
    }
}

/// SQL with a copy of its arguments, for another task to run.
pub(super) struct Statement {
    pub sql: String,
    args: Vec<OwnedArg>,
}

enum OwnedArg {
    Int(Option<i64>),
    Bool(Option<bool>),
    Text(Option<String>),
}

impl Statement {
    pub fn new(sql: &str, args: &[Arg<'_>]) -> Self {
        let own = |arg: &Arg| match *arg {
            Arg::Int(value) => OwnedArg::Int(value),
            Arg::Bool(value) => OwnedArg::Bool(value),
            Arg::Text(value) => OwnedArg::Text(value.map(str::to_owned)),
        };
        Self { sql: sql.to_owned(), args: args.iter().map(own).collect() }
    }

    pub fn args(&self) -> Vec<Arg<'_>> {
        let args = self.args.iter().map(|arg| match arg {
            OwnedArg::Int(value) => Arg::Int(*value),
            OwnedArg::Bool(value) => Arg::Bool(*value),
            OwnedArg::Text(value) => Arg::Text(value.as_deref()),
        });
        args.collect()
    }
}

/// The arguments `$1`, `$2`… of a statement, as an array.
macro_rules! args {
    ($($value:expr),* $(,)?) => { [$($crate::db::ToArg::to_arg(&$value)),*] };
}
pub(crate) use args;

pub trait ToArg {
    const NULL: Arg<'static> = Arg::Text(None);

    fn to_arg(&self) -> Arg<'_>;
}

impl ToArg for str {
    fn to_arg(&self) -> Arg<'_> {
        Arg::Text(Some(self))
    }
}

impl ToArg for String {
    fn to_arg(&self) -> Arg<'_> {
        Arg::Text(Some(self))
    }
}

impl ToArg for bool {
    const NULL: Arg<'static> = Arg::Bool(None);

    fn to_arg(&self) -> Arg<'_> {
        Arg::Bool(Some(*self))
    }
}

impl ToArg for i64 {
    const NULL: Arg<'static> = Arg::Int(None);

    fn to_arg(&self) -> Arg<'_> {
        Arg::Int(Some(*self))
    }
}

/// Saturates, since neither database has unsigned integers.
impl ToArg for u64 {
    const NULL: Arg<'static> = i64::NULL;

    fn to_arg(&self) -> Arg<'_> {
        Arg::Int(Some(i64::try_from(*self).unwrap_or(i64::MAX)))
    }
}

impl ToArg for Timestamp {
    const NULL: Arg<'static> = i64::NULL;

    fn to_arg(&self) -> Arg<'_> {
        self.0.to_arg()
    }
}

impl<T: ToArg> ToArg for Option<T> {
    fn to_arg(&self) -> Arg<'_> {
        self.as_ref().map_or(T::NULL, T::to_arg)
    }
}

impl<T: ToArg + ?Sized> ToArg for &T {
    const NULL: Arg<'static> = T::NULL;

    fn to_arg(&self) -> Arg<'_> {
        T::to_arg(self)
    }
}

/// PostgreSQL refuses NUL in text, so NUL is stored as this and `0`, and this itself as this and `1`.
const ESCAPE: char = '\u{1}';

pub(super) fn escape(text: &str) -> Cow<'_, str> {
    if text.contains('\0') || text.contains(ESCAPE) {
        text.replace(ESCAPE, "\u{1}1").replace('\0', "\u{1}0").into()
    } else {
        text.into()
    }
}

fn unescape(text: String) -> String {
    if text.contains(ESCAPE) { text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}") } else { text }
}

pub enum Row {
    Sqlite(Vec<Value>),
    Postgres(PgRow),
}

/// A row, read from left to right.
pub struct Columns {
    row: Row,
    next: usize,
}

impl Columns {
    pub(super) fn new(row: Row) -> Self {
        Self { row, next: 0 }
    }

    pub fn read<T: FromRow>(&mut self) -> Result<T> {
        T::from_row(self)
    }

    fn decode<T: FromSql + for<'r> sqlx::Decode<'r, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>>(
        &mut self,
    ) -> Result<T> {
        let value = match &self.row {
            Row::Sqlite(values) => values.get(self.next).and_then(|value| T::column_result(value.into()).ok()),
            Row::Postgres(row) => row.try_get(self.next).ok(),
        };
        self.next += 1;
        value.ok_or(StoreError::with_detail(Class::Damaged, "a value has the wrong type"))
    }

    fn is_next_null(&self) -> bool {
        match &self.row {
            Row::Sqlite(values) => values.get(self.next) == Some(&Value::Null),
            Row::Postgres(row) => row.try_get_raw(self.next).is_ok_and(|value| value.is_null()),
        }
    }

    fn count(&self) -> usize {
        match &self.row {
            Row::Sqlite(values) => values.len(),
            Row::Postgres(row) => row.len(),
        }
    }
}

/// A value made of one or more neighbouring columns.
pub trait FromRow: Sized + Send + 'static {
    fn from_row(row: &mut Columns) -> Result<Self>;
}

impl FromRow for i64 {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.decode()
    }
}

impl FromRow for bool {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.decode()
    }
}

impl FromRow for String {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.decode().map(unescape)
    }
}

impl FromRow for u64 {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.read::<i64>()?.try_into().ok().ok_or_else(out_of_range)
    }
}

impl FromRow for u32 {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.read::<i64>()?.try_into().ok().ok_or_else(out_of_range)
    }
}

fn out_of_range() -> StoreError {
    StoreError::with_detail(Class::Damaged, "a number is out of range")
}

impl FromRow for Timestamp {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.read().map(Self)
    }
}

/// For a `T` of one column.
impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Columns) -> Result<Self> {
        if row.is_next_null() {
            row.next += 1;
            return Ok(None);
        }
        row.read().map(Some)
    }
}

/// All the columns that are left.
impl<T: FromRow> FromRow for Vec<T> {
    fn from_row(row: &mut Columns) -> Result<Self> {
        (row.next..row.count()).map(|_| row.read()).collect()
    }
}

impl FromRow for () {
    fn from_row(_: &mut Columns) -> Result<Self> {
        Ok(())
    }
}

impl<A: FromRow, B: FromRow> FromRow for (A, B) {
    fn from_row(row: &mut Columns) -> Result<Self> {
        Ok((row.read()?, row.read()?))
    }
}

impl<A: FromRow, B: FromRow, C: FromRow> FromRow for (A, B, C) {
    fn from_row(row: &mut Columns) -> Result<Self> {
        Ok((row.read()?, row.read()?, row.read()?))
    }
}

/// Reads a struct's fields from a row's columns, in the order given.
macro_rules! from_row {
    ($name:ident { $($field:ident),* $(,)? }) => {
        impl $crate::db::FromRow for $name {
            fn from_row(row: &mut $crate::db::Columns) -> $crate::error::Result<Self> {
                Ok(Self { $($field: row.read()?),* })
            }
        }
    };
}
pub(crate) use from_row;
