//! Reads what an editor sends as a prompt: text, images, and files that are mentioned or attached.

use std::path::Path;

use candor_protocol::{ImageUpload, PromptRequest};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::Error;

/// An editor can send a screenshot with no words, and the server takes no prompt without some.
const ONLY_IMAGES: &str = "(See the attachment.)";

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    uri: String,
    mime_type: Option<String>,
    text: Option<String>,
    blob: Option<String>,
}

pub enum Intent {
    Prompt(PromptRequest),
    Resume,
    Undo,
    Redo,
}

pub fn commands() -> Value {
    json!({"sessionUpdate": "available_commands_update", "availableCommands": [
        {"name": "resume", "description": "Carry on from a turn that failed, was blocked or was cancelled"},
        {"name": "undo", "description": "Put back the files of the last turn that changed any"},
        {"name": "redo", "description": "Take back the last /undo"},
    ]})
}

/// A file's name stays where it was mentioned, and its content follows the prompt.
pub fn read(blocks: Vec<Block>, root: &Path) -> Result<Intent, Error> {
    let (mut prompt, mut attached, mut images, mut follows_text) = (String::new(), String::new(), Vec::new(), false);
    let image = |data| ImageUpload { media_type: String::new(), data };
    for block in blocks {
        let is_text = matches!(block, Block::Text { .. });
        let gap = if follows_text && is_text { "\n\n" } else { " " };
        match block {
            Block::Text { text } => append(&mut prompt, gap, &text),
            Block::Image { data } => images.push(image(data)),
            Block::ResourceLink { uri } => append(&mut prompt, gap, &name(&uri, root)),
            Block::Resource { resource: Resource { uri, text: Some(text), .. } } => {
                let name = name(&uri, root);
                append(&mut prompt, gap, &name);
                attached += &format!("\n\n<attachment name={}>\n{text}\n</attachment>", json!(name));
            }
            Block::Resource { resource: Resource { blob: Some(data), mime_type: Some(kind), .. } }
                if kind.starts_with("image/") =>
            {
                images.push(image(data));
            }
            Block::Resource { resource } => {
                return Err(Error::invalid(format_args!("{:.200} is neither text nor an image", resource.uri)));
            }
        }
        follows_text = is_text;
    }
    prompt += &attached;
    if prompt.trim().is_empty() && !images.is_empty() {
        ONLY_IMAGES.clone_into(&mut prompt);
    }
    Ok(match prompt.trim().to_lowercase().as_str() {
        "/resume" if images.is_empty() => Intent::Resume,
        "/undo" if images.is_empty() => Intent::Undo,
        "/redo" if images.is_empty() => Intent::Redo,
        _ => Intent::Prompt(PromptRequest { prompt, images, ..PromptRequest::default() }),
    })
}

/// Adds `gap` only where two words would otherwise run together.
fn append(prompt: &mut String, gap: &str, piece: &str) {
    let is_apart = prompt.is_empty() || prompt.ends_with(char::is_whitespace) || piece.starts_with(char::is_whitespace);
    prompt.extend([if is_apart { "" } else { gap }, piece]);
}

/// A file of the workspace by the path that tools take, with any range of lines. Anything else keeps its URI.
fn name(uri: &str, root: &Path) -> String {
    let in_workspace = || {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
        let path = url.to_file_path().ok()?;
        let relative = path.strip_prefix(root).ok()?.to_str().map(|path| if path.is_empty() { "." } else { path })?;
        Some(url.fragment().map_or_else(|| relative.to_owned(), |lines| format!("{relative}#{lines}")))
    };
    in_workspace().unwrap_or_else(|| uri.to_owned())
}
