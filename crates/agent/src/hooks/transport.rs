//! Takes a question to a hook's program or URL, and brings back its answer.

use std::{
    io,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use bytes::Bytes;
use candor_models::LazyClient;
use candor_share::Busy;
use reqwest::{
    Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::program;

const MAX_ANSWER_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(super) enum Transport {
    Command(Vec<String>),
    Url { url: Url, token: Option<HeaderValue>, client: Arc<LazyClient> },
}

/// Why a hook gave no answer. It holds nothing that the hook was sent or said, so tenants and the log may have it.
#[derive(Debug, thiserror::Error)]
pub enum HookFault {
    #[error("{0}")]
    Busy(#[from] Busy),
    #[error("it did not answer within `timeout_seconds`")]
    Timeout,
    #[error("its command could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("its command ended with {0}")]
    Exit(ExitStatus),
    #[error("its URL could not be reached: {0}")]
    Connection(String),
    #[error("its URL answered {0}")]
    Status(u16),
    #[error("its answer is over {MAX_ANSWER_BYTES} bytes")]
    TooLong,
    #[error("its answer is neither empty nor JSON with only `decision` (ask or deny), `reason` and `context`")]
    Malformed,
}

impl Transport {
    /// Dropping the future kills the command, with all that it started. `secrets` are variables that it must not get.
    pub(super) async fn exchange(&self, question: Bytes, secrets: &[String]) -> Result<Vec<u8>, HookFault> {
        match self {
            Self::Command(line) => run(line, &question, secrets).await,
            Self::Url { url, token, client } => post(client, url, token.as_ref(), question).await,
        }
    }
}

async fn run(line: &[String], question: &[u8], secrets: &[String]) -> Result<Vec<u8>, HookFault> {
    let mut command = program::command(line, secrets).ok_or(io::Error::from(io::ErrorKind::NotFound))?;
    let _watchdog = program::watch(&mut command)?;
    // What it prints on stderr may quote the question, which is payload.
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (mut stdin, stdout) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    let write = async move {
        // A hook need not read the question.
        let _ = stdin.write_all(question).await;
        Ok(())
    };
    let read = async {
        let mut answer = Vec::new();
        stdout.take(MAX_ANSWER_BYTES as u64 + 1).read_to_end(&mut answer).await?;
        if answer.len() > MAX_ANSWER_BYTES { Err(HookFault::TooLong) } else { Ok(answer) }
    };
    let ((), answer) = tokio::try_join!(write, read)?;
    let status = child.wait().await?;
    if status.success() { Ok(answer) } else { Err(HookFault::Exit(status)) }
}

async fn post(
    client: &LazyClient,
    url: &Url,
    token: Option<&HeaderValue>,
    question: Bytes,
) -> Result<Vec<u8>, HookFault> {
    let unreached = |kind| HookFault::Connection(format!("{kind:?}"));
    let mut request = client.get(url).await.map_err(unreached)?.post(url.clone());
    if let Some(token) = token {
        request = request.header(AUTHORIZATION, token);
    }
    let request = request.header(CONTENT_TYPE, "application/json").body(question);
    let mut response = client.send(request).await.map_err(unreached)?;
    if !response.status().is_success() {
        return Err(HookFault::Status(response.status().as_u16()));
    }
    let (mut answer, cut) =
        (Vec::new(), |error: reqwest::Error| HookFault::Connection(error.without_url().to_string()));
    while let Some(chunk) = response.chunk().await.map_err(cut)? {
        if answer.len() + chunk.len() > MAX_ANSWER_BYTES {
            return Err(HookFault::TooLong);
        }
        answer.extend_from_slice(&chunk);
    }
    Ok(answer)
}
