//! A session's lasting view of one server, across as many links as it takes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use candor_protocol::mask::Mask;
use candor_share::lock;
use serde_json::Value;
use tokio::sync::Mutex;

use super::link::{Link, TOO_LARGE};
use super::{Outcome, Relay, ServerSettings, Unreachable, catalogue};
use crate::{Definition, clip};

const MAX_INSTRUCTIONS_BYTES: usize = 8 * 1024;

/// One session's connection to one server. It costs nothing until it is used, and dropping it
/// ends a stdio server.
pub struct Connection {
    name: String,
    settings: Arc<ServerSettings>,
    /// Held while connecting or listing, so that neither is done twice at once. Never during a call.
    state: Mutex<State>,
    instructions: OnceLock<String>,
    mask: std::sync::Mutex<Mask>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<Link>>,
    /// Every link that may be open: a call can keep one after it was replaced.
    opened: Vec<Weak<Link>>,
    tools: Option<Vec<Arc<Definition>>>,
    /// What the last list had beside `tools`.
    left_out: Option<String>,
    /// When to list again, if the server announces no changes.
    tools_expire: Option<Instant>,
}

impl State {
    fn usable_link(&mut self) -> Option<Arc<Link>> {
        self.current.take_if(|link| !link.is_usable());
        self.current.clone()
    }
}

impl Connection {
    /// `settings` should have passed [`ServerSettings::validate`] with this `name`.
    pub fn new(name: String, settings: Arc<ServerSettings>) -> Self {
        Self { name, settings, state: Mutex::default(), instructions: OnceLock::new(), mask: Default::default() }
    }

    /// Hides these secrets in what the server says from now on: its instructions, its tools' descriptions, a result's text.
    pub fn set_mask(&self, mask: Mask) {
        *lock(&self.mask) = mask;
    }

    /// The server's tools, sorted by name. Connects the first time.
    ///
    /// Once there has been a list this never fails, and never reconnects: the last known list stays
    /// on offer, so that a call can bring the server back.
    pub async fn tools(&self) -> Result<Vec<Arc<Definition>>, Unreachable> {
        let mut state = self.state.lock().await;
        let is_fresh = state.tools_expire.is_none_or(|expiry| Instant::now() < expiry);
        let link = match (state.usable_link(), &state.tools) {
            (None, Some(known)) => return Ok(known.clone()),
            (Some(link), Some(known)) if is_fresh && !link.list_is_stale.load(SeqCst) => return Ok(known.clone()),
            _ => self.link(&mut state).await?,
        };
        // Cleared first, so that a change announced during the listing is not lost.
        link.list_is_stale.store(false, SeqCst);
        match catalogue::list(&self.name, &link.peer, &self.mask(), self.settings.connect_timeout()).await {
            Ok(listing) => {
                state.tools_expire = link.is_stateless().then(|| Instant::now() + listing.lifetime);
                state.left_out = listing.left_out;
                Ok(state.tools.insert(listing.tools).clone())
            }
            Err(cause) => {
                link.retire();
                state.current = None;
                state.tools.clone().ok_or_else(|| self.unreachable(cause))
            }
        }
    }

    /// If the server has tools that [`Self::tools`] left out, a sentence that says which and why.
    pub async fn left_out(&self) -> Option<String> {
        self.state.lock().await.left_out.clone()
    }

    /// What the server says about using its tools, cut to size. It is that of the first handshake, so that a reconnection
    /// leaves a prompt which holds it as it was.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.get().map(String::as_str).filter(|text| !text.is_empty())
    }

    /// Makes sure that the server is there, connecting again if the last connection died.
    pub async fn connect(&self) -> Result<(), Unreachable> {
        let mut state = self.state.lock().await;
        if let Some(link) = &state.current {
            self.renew_allowance();
            link.probe(self.settings.connect_timeout()).await;
        }
        let link = self.link(&mut state).await?;
        drop(state);
        // 2026-07-28 repeats some arguments in headers, and a link learns which from the list.
        if link.is_stateless() && link.list_is_stale.load(SeqCst) {
            self.tools().await?;
        }
        Ok(())
    }

    /// Calls `tool`, by the server's own name for it, at most once.
    ///
    /// Dropping the future asks the server to cancel the call, which it may not do.
    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        let Value::Object(arguments) = arguments else {
            return Outcome::error("The call was not sent: its arguments must be an object.");
        };
        let link = self.link(&mut *self.state.lock().await).await;
        let link = match link {
            Ok(link) => link,
            Err(unreachable) => return Outcome::error(&format!("The call was not sent. {unreachable}")),
        };
        let outcome = link.call(tool, arguments, self.settings.call_timeout()).await;
        let is_cut_off = matches!(outcome, Outcome::Unknown(_)) && self.relay().is_some_and(Relay::has_cut_off);
        // A stuck server is stopped now, and not left running until the next call.
        if let Ok(mut state) = self.state.try_lock() {
            state.usable_link();
        }
        if is_cut_off { Outcome::Unknown(TOO_LARGE) } else { outcome.fitted(&self.mask()) }
    }

    /// Ends the connection, and waits until a stdio server and its descendants are gone. Calls
    /// under way become unknown. A later call connects anew.
    pub async fn close(&self) {
        let mut state = self.state.lock().await;
        for link in state.opened.iter().filter_map(Weak::upgrade) {
            link.close().await;
        }
        state.current = None;
    }

    async fn link(&self, state: &mut State) -> Result<Arc<Link>, Unreachable> {
        self.renew_allowance();
        if let Some(link) = state.usable_link() {
            return Ok(link);
        }
        // Boxed, or the handshake's large future would be part of every caller's.
        let opened = Box::pin(Link::open(&self.settings)).await;
        let link = Arc::new(opened.map_err(|cause| self.unreachable(&cause))?);
        self.instructions.get_or_init(|| {
            let said = link.peer.peer_info().and_then(|info| info.instructions.clone());
            clip(&self.mask().text(said.unwrap_or_default().trim()), MAX_INSTRUCTIONS_BYTES)
        });
        state.opened.retain(|link| link.strong_count() > 0);
        state.opened.push(Arc::downgrade(&link));
        Ok(Arc::clone(state.current.insert(link)))
    }

    fn unreachable(&self, cause: &str) -> Unreachable {
        Unreachable::new(&self.name, self.relay().and_then(Relay::cause).as_deref().unwrap_or(cause))
    }

    /// Call it ahead of each request.
    fn renew_allowance(&self) {
        self.relay().into_iter().for_each(Relay::renew);
    }

    fn mask(&self) -> Mask {
        lock(&self.mask).clone()
    }

    fn relay(&self) -> Option<&Relay> {
        self.settings.relay.as_deref()
    }
}
