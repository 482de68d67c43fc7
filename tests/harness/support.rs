//! Small helpers that belong to no one part.

use std::{
    fs,
    io::Cursor,
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

/// The longest wait for anything. Only a failing test uses it up, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "not within {PATIENCE:?}: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Polls until `check` holds.
#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, wanted: &str) {
    assert!(text.as_ref().contains(wanted), "{wanted:?} is missing from:\n{:.4000}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, unwanted: &str) {
    assert!(!text.as_ref().contains(unwanted), "{unwanted:?} is in:\n{:.4000}", text.as_ref());
}

/// Reads JSON as the type that a test expects.
pub trait Json {
    fn str(&self) -> &str;
    fn int(&self) -> u64;
    fn list(&self) -> &[Value];
    /// Whether every field of `pattern` is here with the same value, at any depth. Arrays match item by item.
    fn fits(&self, pattern: &Value) -> bool;
    fn assert_fits(&self, pattern: Value) -> &Self;
}

impl Json for Value {
    #[track_caller]
    fn str(&self) -> &str {
        let Some(text) = self.as_str() else { panic!("not a string: {self}") };
        text
    }

    #[track_caller]
    fn int(&self) -> u64 {
        let Some(number) = self.as_u64() else { panic!("not a whole number: {self}") };
        number
    }

    #[track_caller]
    fn list(&self) -> &[Value] {
        let Some(items) = self.as_array() else { panic!("not an array: {self}") };
        items
    }

    fn fits(&self, pattern: &Value) -> bool {
        match (self, pattern) {
            (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, wanted)| self[name].fits(wanted)),
            (Value::Array(items), Value::Array(wanted)) => {
                items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| item.fits(wanted))
            }
            _ => self == pattern,
        }
    }

    #[track_caller]
    fn assert_fits(&self, pattern: Value) -> &Self {
        assert!(self.fits(&pattern), "wanted {pattern}\n   got {self}");
        self
    }
}

/// A loopback port that is bound but not listening: a server can bind it too, and nobody else is handed it meanwhile.
pub struct Port {
    pub number: u16,
    _holder: TcpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let holder = TcpSocket::new_v4().unwrap();
        holder.set_reuseaddr(true).unwrap();
        holder.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { number: holder.local_addr().unwrap().port(), _holder: holder }
    }
}

/// A zombie counts as dead.
pub fn is_alive(pid: impl std::fmt::Display) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.to_string().trim())).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}

/// A picture of one shade of grey.
pub fn png(width: u32, height: u32, shade: u8) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let picture = image::GrayImage::from_pixel(width, height, image::Luma([shade]));
    picture.write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

/// An item of a prompt's `images`.
pub fn image(png: &[u8]) -> Value {
    json!({"media_type": "image/png", "data": BASE64_STANDARD.encode(png)})
}
