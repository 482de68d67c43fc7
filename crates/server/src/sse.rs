//! Server-sent events.

use std::{
    fmt::Display,
    io::{self, Write},
    pin::pin,
    time::Duration,
};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use candor_agent::Watch;
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::{limits::StreamPermit, spool::LARGE_BYTES};

const KEEP_ALIVE: Duration = Duration::from_secs(10);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");
/// The line ends that JSON leaves raw. All others are control characters of ASCII, which it escapes.
const LINE_ENDS: [(char, &str); 3] = [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")];

/// A watch's events, each commit's in one write.
pub fn events(mut watch: Watch, permit: StreamPermit) -> Response {
    let frames = async_stream::stream! {
        while let Some(events) = watch.next().await {
            let mut out = Vec::with_capacity(256 * events.len());
            events.iter().for_each(|event| frame(&mut out, event.id, Some(event.body.name()), event));
            drop(events);
            yield out;
        }
    };
    respond(frames, permit)
}

/// The data is one line whatever a model or a tool wrote, also for a client that splits at any line end of Unicode.
pub fn frame(out: &mut Vec<u8>, id: Option<impl Display>, name: Option<&str>, data: &impl Serialize) {
    // Writing to a `Vec` cannot fail, and neither can serialising these types.
    let _ = id.map(|id| writeln!(out, "id: {id}"));
    let _ = name.map(|name| writeln!(out, "event: {name}"));
    out.extend_from_slice(b"data: ");
    let start = out.len();
    let _ = serde_json::to_writer(&mut *out, data);
    if !out[start..].is_ascii() {
        escape_line_ends(out, start);
    }
    out.extend_from_slice(b"\n\n");
}

/// Rewrites the JSON from `start` on. These characters can stand only inside its strings, where an escape means the same.
fn escape_line_ends(out: &mut Vec<u8>, start: usize) {
    let Ok(json) = str::from_utf8(&out[start..]) else { return };
    if LINE_ENDS.iter().any(|&(raw, _)| json.contains(raw)) {
        let json = LINE_ENDS.iter().fold(json.to_owned(), |json, &(raw, escaped)| json.replace(raw, escaped));
        out.truncate(start);
        out.extend_from_slice(json.as_bytes());
    }
}

/// A large write in small pieces, so that a client which stops reading holds no more than those in memory. If the spool
/// cannot take it, it goes whole: the stream has begun, and can no longer be refused.
async fn through_spool(permit: &StreamPermit, bytes: Bytes) -> BoxStream<'static, io::Result<Bytes>> {
    let (spool, owner) = &permit.spool;
    match spool.keep(owner, bytes.clone()).await {
        Ok(file) => file.into_chunks().boxed(),
        Err(_) => stream::iter([Ok(bytes)]).boxed(),
    }
}

/// Sends whole frames as they come, with keep-alives between, until they end or the permit lapses.
pub fn respond(frames: impl Stream<Item = Vec<u8>> + Send + 'static, permit: StreamPermit) -> Response {
    let body = async_stream::stream! {
        let (mut frames, mut lapsed) = (pin!(frames), pin!(permit.lapsed()));
        let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
        keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Some proxies and clients hold the headers back until the body has begun.
        yield Ok::<_, io::Error>(COMMENT);
        loop {
            let next = tokio::select! {
                biased;
                () = &mut lapsed => None,
                frames = frames.next() => frames.map(Bytes::from),
                _ = keep_alive.tick() => Some(COMMENT),
            };
            let Some(bytes) = next else { break };
            if bytes.len() <= LARGE_BYTES {
                yield Ok(bytes);
                continue;
            }
            // Boxed, or every idle subscriber would carry room for it.
            for await piece in Box::pin(through_spool(&permit, bytes)).await {
                yield piece;
            }
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "text/event-stream"),
        (header::CACHE_CONTROL, "no-cache, no-transform"),
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(body)).into_response()
}
