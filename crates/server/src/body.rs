//! Request bodies: bounded, and read as JSON whatever their `Content-Type` and however an editor saved them.

use std::{borrow::Cow, mem, time::Duration};

use axum::{
    body::{BodyDataStream, HttpBody},
    extract::{FromRequest, Request},
    http::{StatusCode, header},
};
use bytes::Bytes;
use candor_agent::Refusal;
use candor_share::linger::LINGER;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    exchange::Exchange,
    problem::Problem,
    spool::{LARGE_BYTES, SpoolFile},
};

const MAX_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 64;
/// A parsed value takes far more memory than the two bytes that can spell it.
const MAX_VALUES: usize = 200_000;
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// A JSON object of the shape `T`. An empty body is `{}`.
pub struct Body<T>(pub T);

/// A JSON object, for a handler that adds to it or digests it before it is given a shape.
pub struct Fields(pub Map<String, Value>);

/// A body as it was sent.
pub struct RawBody(pub Vec<u8>);

impl<S: Send + Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (exchange, declared) = (Exchange::of(request.extensions())?, request.body().size_hint().exact());
        let expects_continue = request.headers().contains_key(header::EXPECT);
        let mut chunks = request.into_body().into_data_stream();
        if declared.is_some_and(|declared| declared > MAX_BYTES as u64) {
            // To read would be to tell a client that sent `Expect: 100-continue` to go ahead.
            if !expects_continue {
                discard(chunks);
            }
            return Err(too_large());
        }
        let received = receive(&exchange, &mut chunks, declared).await;
        received.inspect_err(|_| discard(chunks)).map(Self)
    }
}

/// A large body goes to the spool as it arrives, and comes into memory only when it is whole.
async fn receive(exchange: &Exchange, chunks: &mut BodyDataStream, declared: Option<u64>) -> Result<Vec<u8>, Problem> {
    let (mut bytes, deadline) = (Vec::new(), Instant::now() + READ_TIMEOUT);
    while let Some(chunk) = next_chunk(chunks, deadline).await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGE_BYTES {
            // Boxed, or every request would carry room for it.
            return Box::pin(receive_large(exchange, chunks, declared, bytes, deadline)).await;
        }
    }
    Ok(bytes)
}

async fn receive_large(
    exchange: &Exchange,
    chunks: &mut BodyDataStream,
    declared: Option<u64>,
    mut unwritten: Vec<u8>,
    deadline: Instant,
) -> Result<Vec<u8>, Problem> {
    let (asked, most) = (Instant::now(), declared.unwrap_or(MAX_BYTES as u64));
    let mut file = exchange.spool().reserve(&exchange.owner(), most).await.map_err(Refusal::from)?;
    // The wait for room was not the client's doing.
    let deadline = deadline + asked.elapsed();
    loop {
        if unwritten.len() > LARGE_BYTES {
            append(&mut file, &mut unwritten).await?;
        }
        let Some(chunk) = next_chunk(chunks, deadline).await? else { break };
        unwritten.extend_from_slice(&chunk);
    }
    append(&mut file, &mut unwritten).await?;
    exchange.reserve_body(file.length()).await?;
    Ok(file.read_all().await.map_err(Refusal::from)?)
}

async fn append(file: &mut SpoolFile, bytes: &mut Vec<u8>) -> Result<(), Problem> {
    if file.length() as usize + bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    Ok(file.append(mem::take(bytes).into()).await.map_err(Refusal::from)?)
}

async fn next_chunk(chunks: &mut BodyDataStream, deadline: Instant) -> Result<Option<Bytes>, Problem> {
    let Ok(chunk) = timeout_at(deadline, chunks.next()).await else {
        return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "The body did not arrive within 120 s."));
    };
    chunk.transpose().map_err(|cause| broken(format!("The body broke off: {cause}.")))
}

fn too_large() -> Problem {
    Refusal::too_large("body", MAX_BYTES, "bytes").into()
}

/// Throws away the rest of a refused body, so that the connection stays open for the client's next request.
pub fn discard(mut chunks: BodyDataStream) {
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = chunks.next().await {} }));
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let exchange = Exchange::of(request.extensions())?;
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        exchange.work_on_body(move || Self::read(&bytes)).await?
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        Fields::from_request(request, state).await?.parse().map(Self)
    }
}

impl Fields {
    fn read(bytes: &[u8]) -> Result<Self, Problem> {
        let text = decode_text(bytes).ok_or_else(|| broken("The body is not UTF-8. Save it as UTF-8."))?;
        if text.trim().is_empty() {
            return Ok(Self(Map::new()));
        }
        check_size(&text)?;
        match serde_json::from_str(&text) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err(Problem::invalid("body", "expected a JSON object")),
            Err(error) => Err(broken(format!("The body is not JSON: {error}."))),
        }
    }

    /// A field that is null counts as left out.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T, Problem> {
        let mut body = Value::Object(self.0);
        loop {
            let error = match serde_path_to_error::deserialize(&body) {
                Ok(parsed) => return Ok(parsed),
                Err(error) => error,
            };
            let (field, fix) = (error.path().to_string(), error.inner().to_string());
            let is_null = body.get(&field).is_some_and(Value::is_null) && !fix.starts_with("unknown field");
            match body.as_object_mut().filter(|_| is_null) {
                Some(fields) => drop(fields.remove(&field)),
                None => {
                    return Err(Problem::invalid(if field == "." { "body" } else { shorten(&field) }, shorten(&fix)));
                }
            }
        }
    }

    /// The same for two bodies that differ only in spacing and the order of their fields.
    pub fn digest(&self) -> String {
        let mut sorted = Value::Object(self.0.clone());
        sorted.sort_all_objects();
        candor_agent::digest(sorted.to_string().as_bytes())
    }
}

/// An error that quotes a huge value must not be huge itself.
pub fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(600)]
}

/// UTF-8, or whatever a byte order mark says, as Windows tools write it. Nothing if it is not valid.
pub fn decode_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
}

fn broken(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "broken_json", detail)
}

/// Measures the JSON without building it.
fn check_size(json: &str) -> Result<(), Problem> {
    let (mut depth, mut values, mut in_string, mut escaped) = (0_usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(broken(format!("The body is nested more than {MAX_DEPTH} deep.")));
        }
    }
    if values > MAX_VALUES { Err(Refusal::too_large("body", MAX_VALUES, "JSON values").into()) } else { Ok(()) }
}
