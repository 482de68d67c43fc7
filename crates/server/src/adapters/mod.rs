//! Frontend protocols, each a thin view of the journal.
//!
//! Both protocols end a response when the agent needs the client, and carry the answer in the next request, while
//! Candor's turn simply waits. So a response stops exactly at the event that asks, and an answer names that event:
//! the next response goes on from there, on any node, with nothing kept in between.
//!
//! A protocol reads its request into an `input::Input`, `entry` acts on that and finds the place in the journal, and
//! `relay` feeds the events from there to the protocol's writer. Neither protocol can resume a response that was
//! cut, so a client may ask for a `bookmark` after each write.

mod ag_ui;
mod ai_sdk;
mod answer;
mod bookmark;
mod entry;
mod input;
mod prompt;
mod relay;

use crate::route::Route;

pub fn routes() -> Vec<Route> {
    ai_sdk::routes().into_iter().chain(ag_ui::routes()).collect()
}
