//! The methods that an editor calls.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    path::{Path, PathBuf},
};

use candor_protocol::{OnRestart, Session, SessionOptions};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::{
    Acp, asking, mcp,
    rpc::{Error, Incoming, Outbox, code, parse},
    settings,
    thread::{Handle, Thread},
    updates::Abilities,
};
use crate::{
    client::Client,
    flags::as_workspace,
    target::{ServerLink, session_id},
};

const PROTOCOL_VERSION: u16 = 1;
/// Each holds one stream to the server.
const MAX_OPEN_SESSIONS: usize = 64;

pub struct Agent<'a> {
    arguments: &'a Acp,
    outbox: Outbox,
    /// Made at the first request that needs it, so that the editor can show why it cannot be.
    link: OnceCell<ServerLink>,
    abilities: Cell<Abilities>,
    open: RefCell<HashMap<String, Handle>>,
    /// A permit for each session that is open, or on its way to being opened or closed.
    places: Semaphore,
    is_closing: Cell<bool>,
}

/// The parameters of a request about one session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    session_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setup {
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Option<Vec<mcp::Listed>>,
}

#[derive(Deserialize)]
struct Listing {
    cwd: Option<PathBuf>,
    cursor: Option<String>,
}

impl<'a> Agent<'a> {
    pub fn new(arguments: &'a Acp, outbox: Outbox) -> Self {
        let (link, abilities, open, is_closing) = Default::default();
        Self { arguments, outbox, link, abilities, open, places: Semaphore::new(MAX_OPEN_SESSIONS), is_closing }
    }

    /// For a request that opens a session, this lasts until that is closed.
    pub async fn receive(&self, message: Incoming) {
        match message {
            Incoming::Request { id: Some(id), method, params } => self.answer(id, &method, params).await,
            Incoming::Request { id: None, method, params } if method == "session/cancel" => {
                let session = params["sessionId"].as_str().unwrap_or_default();
                self.open.borrow_mut().get_mut(session).into_iter().for_each(Handle::cancel);
            }
            Incoming::Request { id: None, .. } => {}
            Incoming::Response { id, result } => {
                let id = id.as_str().unwrap_or_default();
                if let Some(handle) = self.open.borrow().get(asking::session_of(id)) {
                    handle.pass_response(id.to_owned(), result);
                }
            }
            Incoming::Unreadable { id, error } => self.outbox.respond(id, Err(error)).await,
        }
    }

    async fn answer(&self, id: Value, method: &str, params: Value) {
        let outcome = match method {
            "initialize" => Ok(self.initialize(&params)),
            "session/new" | "session/load" | "session/resume" => match self.open(method, params).await {
                Ok((thread, reply, _place)) => {
                    self.outbox.respond(id, Ok(reply)).await;
                    return thread.run().await;
                }
                Err(error) => Err(error),
            },
            "session/prompt" => match self.prompt(&id, params) {
                // The thread responds, when the turn has ended.
                Ok(()) => return,
                Err(error) => Err(error),
            },
            "session/list" => self.list(params).await,
            "session/set_mode" | "session/set_config_option" => self.configure(params).await,
            "session/close" => session_in(&params).map(|session| self.close(&session)),
            "session/delete" => self.delete(&params).await,
            _ => Err(Error::new(code::UNKNOWN_METHOD, format_args!("Candor has no method `{method:.100}`"))),
        };
        self.outbox.respond(id, outcome).await;
    }

    fn initialize(&self, params: &Value) -> Value {
        self.abilities.set(Abilities::of(&params["clientCapabilities"]));
        json!({
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "candor", "title": "Candor", "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "audio": false, "embeddedContext": true},
                "mcpCapabilities": {"http": true, "sse": false},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
            },
            "authMethods": [],
        })
    }

    async fn client(&self) -> Result<&Client, Error> {
        let Acp { target, flags, .. } = self.arguments;
        Ok(&self.link.get_or_try_init(|| target.connect(flags.default_model())).await?.client)
    }

    /// Gives the session's thread, the reply to the request, and its place among the open sessions.
    async fn open(&self, method: &str, params: Value) -> Result<(Thread<'_>, Value, SemaphorePermit<'_>), Error> {
        let earlier = (method != "session/new").then(|| session_in(&params)).transpose()?;
        let Setup { cwd, mcp_servers } = parse(params)?;
        if !cwd.is_absolute() {
            return Err(Error::invalid("cwd: expected an absolute path"));
        }
        // Opening it again closes it first, which would cancel that turn.
        if earlier.as_ref().is_some_and(|id| self.open.borrow().get(id).is_some_and(Handle::has_prompts)) {
            return Err(Error::new(code::REFUSED, "That session is open, and has a prompt running. Cancel it first"));
        }
        let Ok(place) = self.places.try_acquire() else {
            return Err(Error::new(code::REFUSED, format_args!("{MAX_OPEN_SESSIONS} sessions are open. Close one")));
        };
        let (client, folder) = (self.client().await?, as_workspace(&cwd)?);
        let (servers, mut warnings) = mcp::convert(mcp_servers.unwrap_or_default());
        let session = match earlier {
            Some(id) => mcp::replace(client, client.session(&id).await?, servers, &mut warnings).await,
            None => mcp::create_with(client, self.options(&folder), servers, &mut warnings).await?,
        };
        if session.workspace != folder && !self.arguments.managed_workspace {
            warnings.push(format!("This session works in {}, and not in the editor's folder.", session.workspace));
        }
        if session.on_restart == OnRestart::Continue {
            client.await_restarts();
        }
        // A server of the first release has no list.
        let models = client.models().await.unwrap_or_default();
        let reply = settings::of_opened(&session, &models);
        // The editor knows its files by the path that it gave, which may lead through a link.
        let root = if session.workspace == folder { cwd } else { PathBuf::from(&session.workspace) };
        let id = session.id.clone();
        let (mut thread, handle) =
            Thread::new(client, &self.outbox, self.abilities.get(), session, root, models, warnings);
        thread.catch_up(method == "session/load").await?;
        if !self.is_closing.get() {
            self.open.borrow_mut().insert(id, handle);
        }
        Ok((thread, reply, place))
    }

    fn options(&self, folder: &str) -> SessionOptions {
        let repo_path = (!self.arguments.managed_workspace).then(|| folder.to_owned());
        let options = self.arguments.flags.options();
        SessionOptions { repo_path, ask_user: options.ask_user || self.abilities.get().has_forms, ..options }
    }

    fn prompt(&self, id: &Value, mut params: Value) -> Result<(), Error> {
        let session = session_in(&params)?;
        let blocks =
            parse(params["prompt"].take()).map_err(|error| Error::invalid(format!("prompt: {}", error.message)))?;
        let not_open = || Error::new(code::NOT_FOUND, "That session is not open. Load it first");
        self.open.borrow().get(&session).ok_or_else(not_open)?.pass_prompt(id.clone(), blocks)
    }

    async fn list(&self, params: Value) -> Result<Value, Error> {
        let Listing { cwd, cursor } = parse(params)?;
        let folder = cwd.as_deref().filter(|_| !self.arguments.managed_workspace).map(as_workspace).transpose()?;
        let page = self.client().await?.sessions_by_activity(cursor.as_deref()).await?;
        let is_wanted = |session: &&Session| folder.as_ref().is_none_or(|folder| session.workspace == *folder);
        let describe = |session: &Session| {
            let cwd = cwd.as_deref().unwrap_or(Path::new(&session.workspace));
            json!({"sessionId": session.id, "cwd": cwd, "title": session.title, "updatedAt": session.last_activity})
        };
        let sessions: Vec<_> = page.sessions.iter().filter(is_wanted).map(describe).collect();
        Ok(json!({"sessions": sessions, "nextCursor": page.next_cursor}))
    }

    async fn configure(&self, params: Value) -> Result<Value, Error> {
        let (id, client) = (session_in(&params)?, self.client().await?);
        let is_mode = params.get("modeId").is_some();
        let session = client.patch_session(&id, &settings::patch(params)?).await?;
        if is_mode {
            return Ok(json!({}));
        }
        let models = client.models().await.unwrap_or_default();
        Ok(json!({"configOptions": settings::options(&session, &models)}))
    }

    async fn delete(&self, params: &Value) -> Result<Value, Error> {
        let session = session_in(params)?;
        let reply = self.close(&session);
        match self.client().await?.delete_session(&session).await {
            Err(trouble) if !trouble.is_not_found() => Err(trouble.into()),
            _ => Ok(reply),
        }
    }

    fn close(&self, session: &str) -> Value {
        self.open.borrow_mut().remove(session);
        json!({})
    }

    /// Cancels the editor's turns. Each thread ends once its turn has.
    pub fn close_sessions(&self) {
        self.is_closing.set(true);
        self.open.borrow_mut().clear();
    }

    pub async fn disconnect(self) {
        if let Some(link) = self.link.into_inner() {
            link.close().await;
        }
    }
}

fn session_in(params: &Value) -> Result<String, Error> {
    let about = About::deserialize(params).map_err(Error::invalid)?;
    session_id(&about.session_id).map_err(|_| Error::new(code::NOT_FOUND, "There is no such session."))
}
