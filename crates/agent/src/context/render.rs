//! A conversation as the provider adapters take it.

use std::borrow::Cow;

use candor_models::{Exchange, Image, Message};

use crate::{
    journal::StoredImage,
    state::{Conversation, Item},
};

/// `load` gives the image for a blob. One that is lost is left out, and said to be.
pub fn messages(conversation: &Conversation, load: impl Fn(&str) -> Option<Image>) -> Vec<Message<'_>> {
    let message = |item| match item {
        &Item::User { ref text, ref images, .. } => {
            let (text, images) = illustrate(text, images, &load);
            Message::User { text, images }
        }
        Item::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| {
                let (result, images) = illustrate(&call.result, &call.images, &load);
                let (name, arguments, native_id) = (&call.name, &call.arguments, call.native_id.as_deref());
                Exchange { id: call.id, native_id, name, arguments, result, is_error: call.is_error, images }
            });
            Message::Assistant {
                text: &reply.text,
                thinking: &reply.thinking,
                calls: calls.collect(),
                native: reply.native.as_ref(),
            }
        }
    };
    conversation.items.iter().map(|item| message(&**item)).collect()
}

fn illustrate<'a>(
    text: &'a str,
    stored: &[StoredImage],
    load: impl Fn(&str) -> Option<Image>,
) -> (Cow<'a, str>, Vec<Image>) {
    let images: Vec<_> = stored.iter().filter_map(|image| load(&image.blob)).collect();
    let text = if images.len() == stored.len() { text.into() } else { format!("{text}\n[An image is lost.]").into() };
    (text, images)
}
