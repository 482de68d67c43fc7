//! A reply in flight: the connection, and the watch for a stall.

use std::{pin::Pin, time::Duration};

use candor_protocol::Usage;
use reqwest::Response;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::{Fault, FaultKind, Model, Piece, Transient, classify, http, reader::Reader};

/// How long a reply that has said why it stops may take to report its usage and end.
const EPILOGUE_TIMEOUT: Duration = Duration::from_secs(5);

/// A reply as it arrives. Dropping it closes the connection, which stops the model.
pub struct ReplyStream {
    reader: Reader,
    /// Given back to the pool once the reply is complete.
    response: Option<Response>,
    idle_timeout: Duration,
    /// When the reply counts as stalled.
    deadline: Instant,
    /// Never later than `deadline`. It is moved on only when it rings, so a delta costs no work in the timer wheel.
    alarm: Pin<Box<Sleep>>,
}

impl ReplyStream {
    pub(crate) fn new(model: &Model, reader: Reader, response: Response) -> Self {
        let idle_timeout = model.idle_timeout();
        let deadline = Instant::now() + idle_timeout;
        Self { reader, response: Some(response), idle_timeout, deadline, alarm: Box::pin(sleep_until(deadline)) }
    }

    /// The next piece. [`Piece::Done`] or a fault is the last. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Piece, Fault> {
        loop {
            match self.reader.next() {
                Some(piece) => return piece.map_err(|kind| self.fault(kind)),
                None => self.receive().await,
            }
        }
    }

    /// The tokens reported so far, also after a fault.
    pub fn usage(&self) -> Usage {
        self.reader.draft.usage
    }

    /// The bytes of arguments that the model has written for calls which were not handed over, as after a fault.
    pub fn argument_bytes(&self) -> usize {
        self.reader.draft.calls().iter().map(|call| call.arguments.len()).sum()
    }

    async fn receive(&mut self) {
        let Some(response) = &mut self.response else { return self.reader.break_off(Transient::Cut) };
        let (size, stop) = (self.reader.draft.size(), self.reader.draft.stop);
        tokio::select! {
            // Bytes first: a caller who was slow to ask must not take what is waiting for a stall.
            biased;
            chunk = response.chunk() => match chunk {
                Ok(Some(bytes)) => self.reader.feed(&bytes),
                Ok(None) => self.reader.end(),
                Err(_) => self.reader.break_off(Transient::Cut),
            },
            () = &mut self.alarm => self.alarm.as_mut().reset(self.deadline),
        }

        if let Some(response) = self.response.take_if(|_| self.reader.is_done()) {
            return http::drain(response);
        }
        let (now, draft) = (Instant::now(), &self.reader.draft);
        if draft.size() > size || draft.stop.is_some() != stop.is_some() {
            let patience = draft.stop.map_or(self.idle_timeout, |_| self.idle_timeout.min(EPILOGUE_TIMEOUT));
            self.deadline = now + patience;
            if self.deadline < self.alarm.deadline() {
                self.alarm.as_mut().reset(self.deadline);
            }
        } else if now >= self.deadline {
            self.reader.break_off(Transient::Stalled);
        }
    }

    fn fault(&self, kind: FaultKind) -> Fault {
        self.response.as_ref().map_or(Fault::new(kind), |response| classify::in_response(kind, response))
    }
}
