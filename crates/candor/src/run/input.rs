//! Reads the prompt, its images and its schema, before anything is started.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use candor_protocol::{ImageUpload, PromptRequest};
use serde_json::Value;

use crate::{
    config::read_text,
    terminal::{self, Tone},
};

/// The server's own bound on a prompt.
const MAX_PROMPT_BYTES: usize = 4 << 20;
/// In base64 and beside the longest prompt, they still fit the server's bound on a body.
const MAX_IMAGES_BYTES: usize = 20 << 20;

/// The argument itself, or for `-` all of stdin.
pub fn read_prompt(prompt: String) -> Result<String> {
    let prompt = if prompt == "-" { read_stdin().context("cannot read the prompt from stdin")? } else { prompt };
    ensure!(!prompt.trim().is_empty(), "the prompt is empty");
    Ok(prompt)
}

pub fn read_schema(file: &Path) -> Result<Value> {
    let read = || anyhow::Ok(serde_json::from_str(&read_text(File::open(file)?)?).context("it is not JSON")?);
    let schema: Value = read().with_context(|| format!("cannot read the schema {}", file.display()))?;
    ensure!(schema.is_object(), "the schema {} must be a JSON object", file.display());
    Ok(schema)
}

pub fn with_images(prompt: String, images: &[PathBuf]) -> Result<PromptRequest> {
    let mut room = MAX_IMAGES_BYTES;
    let upload = |path: &PathBuf| {
        let bytes = File::open(path).and_then(|file| read_up_to(file, room));
        let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
        room =
            room.checked_sub(bytes.len()).with_context(|| format!("the images are over {MAX_IMAGES_BYTES} bytes"))?;
        Ok(ImageUpload { media_type: String::new(), data: BASE64_STANDARD.encode(bytes) })
    };
    Ok(PromptRequest { prompt, images: images.iter().map(upload).collect::<Result<_>>()?, ..PromptRequest::default() })
}

/// Warns if input waits that nothing will read, and says whether it did. It never waits: a pipe may stay idle for ever.
pub fn warn_of_unread_stdin() -> bool {
    let is_unread = !io::stdin().is_terminal() && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0);
    if is_unread {
        terminal::say(&[Tone::Doubt.of("The input on stdin is not sent. To send it, pass - as the prompt.")]);
    }
    is_unread
}

fn read_stdin() -> Result<String> {
    if io::stdin().is_terminal() {
        terminal::say(&[Tone::Faint.of("Type the prompt, then Ctrl-D on a line of its own.")]);
    }
    let bytes = read_up_to(io::stdin(), MAX_PROMPT_BYTES)?;
    ensure!(bytes.len() <= MAX_PROMPT_BYTES, "it is over {MAX_PROMPT_BYTES} bytes");
    Ok(candor_server::decode_text(&bytes).context("it is not UTF-8")?.into_owned())
}

/// Reads one byte past `limit` if there is one, so that the caller can tell.
fn read_up_to(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}
