//! A conversation as the provider adapters take it.

use std::{borrow::Cow, sync::Arc};

use candor_models::{Exchange, Image, Message, RenderedResult};
use candor_session::{
    record::StoredImage,
    state::{self, Conversation, Item, Reply},
};

/// A shorter result is quickly rendered again.
const LONG_RESULT_BYTES: usize = 1024;

/// A run's long results as JSON. A history only grows until it is trimmed, so each step renders only what is new.
#[derive(Default)]
pub struct RenderedResults {
    /// Each item with an entry for each of its calls. An item that is shared is never changed, only replaced.
    items: Vec<(Arc<Item>, Vec<Option<RenderedResult>>)>,
}

impl RenderedResults {
    /// Renders the items of `conversation` from the first that is not the same as last time.
    pub fn follow(&mut self, conversation: &Conversation) {
        let same =
            self.items.iter().zip(&conversation.items).take_while(|((old, _), new)| Arc::ptr_eq(old, new)).count();
        self.items.truncate(same);
        // A result with images is not kept, since its text changes if an image is lost.
        let is_kept = |call: &state::Exchange| call.result.len() >= LONG_RESULT_BYTES && call.images.is_empty();
        let render = |call| is_kept(call).then(|| RenderedResult::of(&result(call, |_| None).0));
        let new = conversation.items[same..].iter();
        self.items.extend(new.map(|item| (item.clone(), item.calls().iter().map(render).collect())));
    }

    fn of(&self, place: usize, item: &Arc<Item>) -> &[Option<RenderedResult>] {
        self.items.get(place).filter(|(kept, _)| Arc::ptr_eq(kept, item)).map_or(&[], |(_, results)| results)
    }
}

/// `load` gives the image for a blob. One that is lost is left out, and said to be.
pub fn messages<'a>(
    conversation: &'a Conversation,
    rendered: Option<&'a RenderedResults>,
    load: impl Fn(&str) -> Option<Image>,
) -> Vec<Message<'a>> {
    let items = conversation.items.iter().enumerate();
    items.map(|(place, item)| message(item, rendered.map_or(&[], |all| all.of(place, item)), &load)).collect()
}

fn message<'a>(
    item: &'a Item,
    rendered: &'a [Option<RenderedResult>],
    load: impl Fn(&str) -> Option<Image>,
) -> Message<'a> {
    match item {
        Item::User { text, images, .. } => {
            let (text, images) = illustrate(text, images, load);
            Message::User { text, images }
        }
        Item::Assistant(Reply { text, thinking, native, calls, .. }) => {
            let calls = calls.iter().enumerate().map(|(place, call)| {
                let (result, images) = result(call, &load);
                let (name, arguments, native_id) = (&call.name, &call.arguments, call.native_id.as_deref());
                let rendered = rendered.get(place).and_then(Option::as_ref);
                Exchange { id: call.id, native_id, name, arguments, result, rendered, is_error: call.is_error, images }
            });
            Message::Assistant { text, thinking, calls: calls.collect(), native: native.as_ref() }
        }
    }
}

/// What the model reads and sees of a call's result.
fn result(call: &state::Exchange, load: impl Fn(&str) -> Option<Image>) -> (Cow<'_, str>, Vec<Image>) {
    let (text, images) = illustrate(&call.result, &call.images, load);
    // Only one of the APIs has a flag for it, and a client's or an MCP server's text may not say so.
    (if call.is_error { format!("Error: {text}").into() } else { text }, images)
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
