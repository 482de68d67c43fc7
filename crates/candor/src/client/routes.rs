//! The requests that `run`, the conversation and `acp` have in common.

use candor_protocol::{
    CancelRequest, EventId, PromptRequest, ResumeRequest, Session, SessionOptions, SessionPatch, TurnId,
};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use tokio_util::sync::CancellationToken;

use super::{Client, Frame, Trouble, read_json, read_more};
use crate::terminal::gist;

const MAX_TITLE_LETTERS: usize = 80;
const SESSIONS_PER_PAGE: &str = "200";

/// What begins a turn.
pub enum Start {
    Prompt(PromptRequest),
    Resume(ResumeRequest),
}

#[derive(Deserialize)]
pub struct SessionPage {
    pub sessions: Vec<Session>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct ListedModel {
    pub id: String,
    pub context_window: Option<u64>,
}

impl Start {
    /// For a session that begins with it.
    pub fn title(&self) -> Option<String> {
        match self {
            Self::Prompt(request) => Some(gist(&request.prompt, MAX_TITLE_LETTERS)).filter(|title| !title.is_empty()),
            Self::Resume(_) => None,
        }
    }
}

impl Client {
    pub async fn create_session(&self, options: &SessionOptions) -> Result<Session, Trouble> {
        self.send(self.once(&["sessions"]).json(options)).await
    }

    pub async fn session(&self, id: &str) -> Result<Session, Trouble> {
        self.send(self.request(Method::GET, &["sessions", id])).await
    }

    pub async fn patch_session(&self, id: &str, changes: &SessionPatch) -> Result<Session, Trouble> {
        self.send(self.request(Method::PATCH, &["sessions", id]).json(changes)).await
    }

    pub async fn delete_session(&self, id: &str) -> Result<(), Trouble> {
        self.send::<IgnoredAny>(self.request(Method::DELETE, &["sessions", id])).await.map(drop)
    }

    /// The latest first.
    pub async fn sessions_by_activity(&self, cursor: Option<&str>) -> Result<SessionPage, Trouble> {
        let query = [("order", Some("activity")), ("limit", Some(SESSIONS_PER_PAGE)), ("cursor", cursor)];
        self.send(self.request(Method::GET, &["sessions"]).query(&query)).await
    }

    pub async fn models(&self) -> Result<Vec<ListedModel>, Trouble> {
        #[derive(Deserialize)]
        struct Listing {
            models: Vec<ListedModel>,
        }
        Ok(self.send::<Listing>(self.request(Method::GET, &["models"])).await?.models)
    }

    /// Names an untitled session after its first prompt, and gives it with that title. It gets one attempt, since it
    /// is not worth delaying a turn for.
    pub async fn give_title(&self, session: &Session, start: &Start, stop: &CancellationToken) -> Option<Session> {
        let changes =
            SessionPatch { title: Some(start.title().filter(|_| session.title.is_none())?), ..SessionPatch::default() };
        let request = self.request(Method::PATCH, &["sessions", &session.id]).json(&changes);
        stop.run_until_cancelled(async { read_json(self.attempt(request).await?).await }).await?.ok()
    }

    /// Returns as soon as the server has accepted it. It runs once, however often it has to be sent.
    pub async fn start_turn(&self, session: &str, start: &Start, stop: &CancellationToken) -> Result<TurnId, Trouble> {
        #[derive(Deserialize)]
        struct Accepted {
            turn_id: TurnId,
        }
        let request = match start {
            Start::Prompt(prompt) => self.once(&["sessions", session, "prompt"]).json(prompt),
            Start::Resume(resume) => self.once(&["sessions", session, "resume"]).json(resume),
        };
        Ok(self.send_unless::<Accepted>(request.header("Prefer", "respond-async"), stop).await?.turn_id)
    }

    pub async fn cancel_turn(&self, session: &str, turn: TurnId) -> Result<(), Trouble> {
        let request = self.request(Method::POST, &["sessions", session, "cancel"]);
        self.send::<IgnoredAny>(request.json(&CancelRequest { turn_id: Some(turn) })).await.map(drop)
    }

    /// The session's events from its first, up to the one with the id `last`.
    pub fn history(&self, session: &str, last: EventId) -> impl Stream<Item = Result<Frame, Trouble>> {
        // Ids have no gaps.
        self.events(session, 0).take(usize::try_from(last).unwrap_or(usize::MAX))
    }

    /// Whether nothing has happened in the session, beyond changes to its settings.
    pub async fn is_unused(&self, session: &Session) -> Result<bool, Trouble> {
        let history = self.history(&session.id, session.last_event_id);
        history.try_all(async |frame| frame.json["type"] == "SessionUpdated").await
    }

    /// An image of a prompt or a result. It gets one attempt.
    pub async fn blob(&self, session: &str, id: &str) -> Result<Vec<u8>, Trouble> {
        let mut response = self.attempt(self.request(Method::GET, &["sessions", session, "blobs", id])).await?;
        let mut bytes = Vec::new();
        while read_more(&mut response, &mut bytes).await? {}
        Ok(bytes)
    }
}
