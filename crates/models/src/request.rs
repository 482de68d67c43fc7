//! What is asked of a model, in terms that belong to no API.

use std::{borrow::Cow, fmt, sync::Arc};

use candor_protocol::CallId;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Native, history};

/// One request for a reply.
#[derive(Clone)]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// Any sequence will do: rendering corrects what an API would refuse.
    pub messages: Vec<Message<'a>>,
    /// The tools on offer. Their order is part of the cached prefix.
    pub tools: &'a [ToolSpec],
    /// The same for requests that share a prefix, so that they reach the same cache. The provider sees it.
    pub cache_key: &'a str,
    /// Lowers the model's cap for this request.
    pub max_output_tokens: Option<u64>,
}

/// A tool, as the model sees it.
#[derive(Debug, Clone)]
pub struct ToolSpec {
    /// A name that providers would refuse is replaced on the way out and restored on the way back.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// A JSON Schema for an object.
    pub parameters: Arc<RawValue>,
    /// When the model comes to know of it.
    pub loading: Loading,
}

/// How a tool reaches the model. Where the API allows it, one that is found leaves the cached prefix as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Loading {
    /// From the start.
    #[default]
    Listed,
    /// From the start, and its calls find more tools.
    Finder,
    /// By the result of this call. If the messages no longer hold that, from the start.
    FoundBy(CallId),
}

/// One entry of a conversation.
#[derive(Debug, Clone)]
pub enum Message<'a> {
    /// What the user, or the server in their place, said.
    User {
        /// May be empty.
        text: Cow<'a, str>,
        /// Shown after the text.
        images: Vec<Image>,
    },
    /// One reply of a model, with the results of its calls.
    Assistant {
        /// The reply's text pieces, joined.
        text: &'a str,
        /// The reply's thinking pieces, joined.
        thinking: &'a str,
        /// In the order in which they were opened.
        calls: Vec<Exchange<'a>>,
        /// Points into the three fields above: if they differ from what was streamed, signed reasoning is left out.
        native: Option<&'a Native>,
    },
}

/// A call and its result, so that neither can be sent without the other.
#[derive(Debug, Clone)]
pub struct Exchange<'a> {
    /// Stands in where the provider's own id cannot be used.
    pub id: CallId,
    /// The provider's own id for the call.
    pub native_id: Option<&'a str>,
    /// The tool's name, which the model may have made up.
    pub name: &'a str,
    /// As the model wrote them. Anything but a JSON object is sent as `{}`.
    pub arguments: &'a str,
    /// What the model reads.
    pub result: Cow<'a, str>,
    /// If the caller has kept it, this is copied into the request in place of `result`.
    pub rendered: Option<&'a RenderedResult>,
    /// Only Messages has a flag for this, so `result` should say it too.
    pub is_error: bool,
    /// Images in the result.
    pub images: Vec<Image>,
}

/// A call's result in the form that every API takes. Escaping results is most of the work of rendering a long history.
#[derive(Debug, Clone)]
pub struct RenderedResult(pub(crate) Box<RawValue>);

impl RenderedResult {
    /// For an [`Exchange`] with this `result`.
    pub fn of(result: &str) -> Self {
        Self(serde_json::value::to_raw_value(&history::result_text(result)).expect("any string is JSON"))
    }
}

/// An image that has been decoded once and is known to be sound.
#[derive(Debug, Clone)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes.
    pub base64: Arc<str>,
}

/// Asks Claude to cache a request up to here.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum CacheControl {
    Ephemeral,
}

/// Serialises an image as a `data:` URL without building one.
pub(crate) struct DataUrl<'a>(pub &'a Image);

impl fmt::Display for DataUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data:{};base64,{}", self.0.media_type, self.0.base64)
    }
}

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Request<'_> {
    /// Serialises `body`, an API's form of this request, into a buffer that seldom has to grow.
    pub(crate) fn to_bytes(&self, body: &impl Serialize) -> Vec<u8> {
        const FRAMING: usize = 256;
        let images = |images: &[Image]| images.iter().map(|image| FRAMING + image.base64.len()).sum::<usize>();
        let call = |call: &Exchange| FRAMING + call.arguments.len() + call.result.len() + images(&call.images);
        let messages = self.messages.iter().map(|message| match message {
            Message::User { text, images: shown } => text.len() + images(shown),
            Message::Assistant { text, calls, .. } => text.len() + calls.iter().map(call).sum::<usize>(),
        });
        let tools = self.tools.iter().map(|tool| tool.description.len() + tool.parameters.get().len());
        let size: usize = messages.chain(tools).chain([self.system.len()]).map(|size| FRAMING + size).sum();

        // Each step's body is a little longer. In few sizes, it can reuse the memory of the last.
        let mut bytes = Vec::with_capacity((size + size / 16).next_power_of_two());
        serde_json::to_writer(&mut bytes, body).expect("a body has string keys only, and memory takes every write");
        bytes
    }

    /// The cache key, unless OpenAI would refuse it.
    pub(crate) fn usable_cache_key(&self) -> Option<&str> {
        Some(self.cache_key).filter(|key| (1..=64).contains(&key.len()))
    }
}
