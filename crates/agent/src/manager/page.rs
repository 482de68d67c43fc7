//! Pages of a listing, and their cursors.

use std::{fmt::Display, io, str::FromStr};

use serde::Serialize;

use crate::Refusal;

pub struct Page<T> {
    pub items: Vec<T>,
    /// Absent on the last page.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// `items` holds one more than `limit` if there is another page.
    pub fn of<C: Display>(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> C) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next_cursor: items.last().filter(|_| has_more).map(|last| cursor(last).to_string()), items }
    }
}

pub fn bad_cursor() -> Refusal {
    Refusal::invalid("cursor", "expected the next_cursor of an earlier page")
}

pub fn parse_cursor<T: FromStr + Default>(cursor: Option<&str>) -> Result<T, Refusal> {
    cursor.map_or_else(|| Ok(T::default()), |cursor| cursor.parse().map_err(|_| bad_cursor()))
}

/// How long `value` is as JSON.
pub fn json_size(value: &impl Serialize) -> usize {
    struct Count(usize);

    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    // Counting cannot fail, and neither can serialising the protocol's types.
    let _ = serde_json::to_writer(&mut count, value);
    count.0
}
