//! How a call ended, with the server's answer cut to size.

use base64::prelude::{BASE64_STANDARD, Engine};
use candor_protocol::mask::Mask;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::requests::Refusal;

/// For the text, and again for the structured result.
const MAX_TEXT_BYTES: usize = 64 * 1024;
const MAX_IMAGES: usize = 8;

/// How a call to an MCP tool ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// The server answered, well or badly, or the call was never sent.
    Completed {
        /// For the model. Says what was left out.
        text: String,
        /// As the server sent them: not yet known to be images.
        images: Vec<Vec<u8>>,
        structured: Option<Value>,
        is_error: bool,
    },
    /// The call may have taken effect, and still may. Holds a sentence that says why.
    Unknown(&'static str),
}

impl Outcome {
    pub(super) fn error(text: &str) -> Self {
        Self::Completed { text: text.to_owned(), images: Vec::new(), structured: None, is_error: true }
    }

    /// Masks the text and then cuts it to size. A secret that was cut in two could not be found any more.
    pub(super) fn fitted(mut self, mask: &Mask) -> Self {
        if let Self::Completed { text, .. } = &mut self {
            mask.apply(text);
            *text = bounded(std::mem::take(text));
        }
        self
    }

    /// An HTTP 4xx. The text says that nothing ran only where the status proves it.
    pub(super) fn refused(Refusal { status, error }: &Refusal) -> Self {
        let meaning = match status.as_u16() {
            401 | 403 | 407 => "The tool did not run: the server does not accept Candor's credentials for it.",
            404 => "The tool did not run. The server may have forgotten this session; the next call starts a new one.",
            429 => "The tool did not run: there were too many requests. Wait before you call it again.",
            405 | 406 | 411 | 413..=415 | 421 | 426 | 431 => "The tool did not run.",
            // Gateways use these when they give up on a request that they have passed on.
            408 | 460 | 499 => "The tool may have begun, so check before you call it again.",
            _ => "",
        };
        let said = error.as_ref().map(|error| format!("\n{}", error.message)).unwrap_or_default();
        let code = format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        let refusal = format!("The MCP server answered with HTTP {}. {meaning}", code.trim_end());
        Self::error(&format!("{}{said}", refusal.trim_end()))
    }

    pub(super) fn of(result: CallToolResult) -> Self {
        let mut images = Vec::new();
        let blocks = result.content.into_iter();
        let mut lines: Vec<_> = blocks.filter_map(|block| read(block, &mut images)).collect();
        let mut structured = result.structured_content;
        if let Some(value) = &structured {
            let (json, is_news) = (value.to_string(), !value.is_null() && !repeats(value, &lines));
            structured.take_if(|_| json.len() > MAX_TEXT_BYTES);
            if is_news {
                lines.push(json);
            }
        }
        Self::Completed { text: lines.join("\n"), images, structured, is_error: result.is_error.unwrap_or(false) }
    }
}

/// Whether `texts` say all that a structured result does, so that the model need not pay for it twice.
fn repeats(structured: &Value, texts: &[String]) -> bool {
    let says = |text: &String, value: &Value| {
        value.as_str() == Some(text) || serde_json::from_str(text).is_ok_and(|parsed: Value| parsed == *value)
    };
    // The Python SDK puts what is no object under `result`, and gives each item of a list a text of its own.
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    [structured].into_iter().chain(wrapped).any(|value| {
        let items = value.as_array().filter(|items| !items.is_empty() && items.len() == texts.len());
        texts.iter().any(|text| says(text, value))
            || items.is_some_and(|items| texts.iter().zip(items).all(|(text, item)| says(text, item)))
    })
}

/// A block's text, or a note in its place. An image goes to `images` instead.
fn read(block: ContentBlock, images: &mut Vec<Vec<u8>>) -> Option<String> {
    let mut keep_image = |data: &str| match BASE64_STANDARD.decode(data) {
        Ok(bytes) if images.len() < MAX_IMAGES => {
            images.push(bytes);
            None
        }
        Ok(_) => Some(format!("[An image was left out: a result may have {MAX_IMAGES}.]")),
        Err(_) => Some("[An image was left out: it is not valid base64.]".to_owned()),
    };
    match block {
        ContentBlock::Text(block) => Some(block.text),
        ContentBlock::Image(image) => keep_image(&image.data),
        ContentBlock::ResourceLink(link) => Some(format!("[Resource {}: {}]", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => Some(format!("[Resource {uri}]\n{text}")),
            ResourceContents::BlobResourceContents { mime_type: Some(kind), blob, .. }
                if kind.starts_with("image/") =>
            {
                keep_image(&blob)
            }
            _ => Some("[A binary resource was left out.]".to_owned()),
        },
        _ => Some("[Content that is neither text nor an image was left out.]".to_owned()),
    }
}

/// Keeps the head and the tail of a long text.
fn bounded(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    let head = text.floor_char_boundary(MAX_TEXT_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_TEXT_BYTES / 2);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}
