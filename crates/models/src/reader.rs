//! Turns the bytes of a response into pieces. It does no I/O and reads no clock.

use std::ops::ControlFlow;

use crate::{
    Api, FaultKind, Model, Piece, ToolSpec, Transient, anthropic, chat, classify,
    draft::Draft,
    http::MAX_ERROR_BODY_BYTES,
    responses,
    sse::{Decoder, Event},
    surrogates::Surrogates,
};

/// What a parser makes of an event: `Break` is the API's own mark for the end of a reply.
pub(crate) type Step = Result<ControlFlow<()>, FaultKind>;

enum Parser {
    Chat(chat::Parser),
    Responses(responses::Parser),
    Anthropic(anthropic::Parser),
}

pub(crate) struct Reader {
    model: Model,
    decoder: Decoder,
    surrogates: Surrogates,
    parser: Parser,
    pub draft: Draft,
    /// The body so far, until an event shows that it is a stream and not a page or an error.
    preamble: Option<Vec<u8>>,
    /// How the reply ended, once it has.
    ending: Option<Result<(), FaultKind>>,
}

impl Reader {
    pub fn new(model: &Model, tools: &[ToolSpec]) -> Self {
        let parser = match model.api() {
            Api::OpenaiChat => Parser::Chat(chat::Parser::default()),
            Api::OpenaiResponses => Parser::Responses(responses::Parser::default()),
            Api::Anthropic => Parser::Anthropic(anthropic::Parser::default()),
        };
        let draft = Draft::new(model.name(), tools);
        let (decoder, surrogates) = (Decoder::default(), Surrogates::default());
        Self { model: model.clone(), decoder, surrogates, parser, draft, preamble: Some(vec![]), ending: None }
    }

    /// The next piece, or `None` if that takes more bytes. A fault waits for the pieces that came before it.
    pub fn next(&mut self) -> Option<Result<Piece, FaultKind>> {
        self.draft.pieces.pop_front().map(Ok).or_else(|| {
            // Nothing follows the last piece, so to ask for more is to find the stream at its end.
            Some(Err(self.ending?.err().unwrap_or(FaultKind::Transient(Transient::Cut))))
        })
    }

    pub fn is_done(&self) -> bool {
        self.ending == Some(Ok(()))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if self.ending.is_some() {
            return;
        }
        self.ending = match self.read_events(bytes) {
            Ok(ControlFlow::Continue(())) => None,
            Ok(ControlFlow::Break(())) => Some(self.draft.finish()),
            Err(fault) => Some(Err(fault)),
        };
        if let Some(preamble) = &mut self.preamble {
            preamble.extend(bytes.iter().take(MAX_ERROR_BODY_BYTES - preamble.len()));
        }
    }

    /// The body came to its proper end.
    pub fn end(&mut self) {
        if self.ending.is_some() {
            return;
        }
        // The last event may lack its blank line. If it cannot be read, it is half an event.
        self.ending = Some(match (self.read_events(b"\n\n"), self.preamble.take()) {
            (Ok(ControlFlow::Break(())), _) => self.draft.finish(),
            (Err(fault), _) if fault != FaultKind::Transient(Transient::Unreadable) => Err(fault),
            (_, Some(body)) => Err(self.not_a_stream(&body)),
            (_, None) => self.finish_or(Transient::Cut),
        });
    }

    /// No more bytes will come, because of `cause`.
    pub fn break_off(&mut self, cause: Transient) {
        if self.ending.is_none() {
            self.ending = Some(self.finish_or(cause));
        }
    }

    /// A reply whose reason for stopping is known is whole, though its usage or the end mark may be lost.
    fn finish_or(&mut self, cause: Transient) -> Result<(), FaultKind> {
        if self.draft.stop.is_some() { self.draft.finish() } else { Err(FaultKind::Transient(cause)) }
    }

    fn not_a_stream(&self, body: &[u8]) -> FaultKind {
        self.model.log("body", body);
        if classify::is_error(body) {
            classify::under_success(body)
        } else if body.trim_ascii().is_empty() {
            FaultKind::Transient(Transient::Empty)
        } else {
            FaultKind::Transient(Transient::Unreadable)
        }
    }

    fn read_events(&mut self, mut bytes: &[u8]) -> Step {
        while let Some(event) = self.decoder.next(&mut bytes)? {
            self.preamble = None;
            self.model.log("event", event.data);
            let step = self.parser.read(&event, &mut self.surrogates, &mut self.draft)?;
            self.draft.check_bounds()?;
            if step.is_break() {
                return Ok(step);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Parser {
    fn read(&mut self, event: &Event, surrogates: &mut Surrogates, draft: &mut Draft) -> Step {
        if event.is_error {
            return Err(classify::under_success(event.data));
        }
        // Checking first is several times faster than the lossy conversion alone.
        let data = str::from_utf8(event.data).map_or_else(|_| String::from_utf8_lossy(event.data), Into::into);
        let data = surrogates.mend(&data);
        match self {
            Self::Chat(_) if data == "[DONE]" => Ok(ControlFlow::Break(())),
            // Gateways add Chat's end mark to the other APIs, where it vouches for nothing.
            _ if data == "[DONE]" => Ok(ControlFlow::Continue(())),
            Self::Chat(parser) => parser.read(&data, draft),
            Self::Responses(parser) => parser.read(&data, draft),
            Self::Anthropic(parser) => parser.read(&data, draft),
        }
    }
}
