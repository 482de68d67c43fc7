//! How a call ended, with the server's answer cut to size.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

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
        Self::Completed { text: bounded(text.to_owned()), images: Vec::new(), structured: None, is_error: true }
    }

    pub(super) fn of(result: CallToolResult) -> Self {
        let mut images = Vec::new();
        let blocks = result.content.into_iter();
        let mut lines: Vec<_> = blocks.filter_map(|block| read(block, &mut images)).collect();
        let mut structured = result.structured_content;
        if let Some(json) = structured.as_ref().map(Value::to_string) {
            structured.take_if(|_| json.len() > MAX_TEXT_BYTES);
            if lines.is_empty() {
                lines.push(json);
            }
        }
        Self::Completed {
            text: bounded(lines.join("\n")),
            images,
            structured,
            is_error: result.is_error.unwrap_or(false),
        }
    }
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
