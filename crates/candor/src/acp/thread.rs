//! One open session: it follows the journal, sends the editor's prompts, and responds to each when its turn has ended.

use std::{iter, mem, path::PathBuf, pin::pin, rc::Rc};

use base64::{Engine, prelude::BASE64_STANDARD};
use candor_protocol::{EventBody, EventId, ImageRef, ResumeRequest, Session, TurnId};
use futures_util::{StreamExt, TryStreamExt, future::OptionFuture, stream::LocalBoxStream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::{
    asking::{Asking, Step},
    ending,
    prompt::{self, Block, Intent},
    rpc::{Error, Outbox, code},
    settings,
    updates::{Abilities, Replay, Translator},
};
use crate::{
    ask::Response,
    client::{Client, Frame, ListedModel, Start, Trouble},
    terminal, undo,
};

/// Prompts that wait for the turn before them.
const MAX_WAITING_PROMPTS: usize = 16;
/// Above the calls that can wait for a person at once.
const MAX_WAITING_RESPONSES: usize = 1024;

/// How the editor's messages reach a [`Thread`]. Dropping it closes the session, and cancels the editor's turn.
pub struct Handle {
    prompts: mpsc::Sender<Prompt>,
    responses: mpsc::Sender<(String, Option<Value>)>,
    /// Shared by every prompt since the last cancel.
    stop: CancellationToken,
    /// Each [`Request`] has a clone.
    unanswered: Rc<()>,
}

/// A `session/prompt` that has no response yet.
struct Request {
    id: Value,
    _unanswered: Rc<()>,
}

struct Prompt {
    request: Request,
    blocks: Vec<Block>,
    stop: CancellationToken,
}

/// The turn that the editor answers for.
struct Attended {
    id: TurnId,
    /// The `session/prompt` that began it. Absent if it was running when the session was loaded, or was lost sight of.
    request: Option<Request>,
    stop: CancellationToken,
    is_cancelling: bool,
}

pub struct Thread<'a> {
    client: &'a Client,
    outbox: &'a Outbox,
    session: Session,
    translator: Translator,
    asking: Asking,
    /// What the editor is told with its first prompt. Before that it may have no place to show it.
    warnings: Vec<String>,
    prompts: mpsc::Receiver<Prompt>,
    responses: mpsc::Receiver<(String, Option<Value>)>,
    /// The handle's token, as it was when the session was opened.
    first_stop: CancellationToken,
    turn: Option<Attended>,
    cursor: EventId,
    /// The journal's head after the editor's last `/undo` or `/redo`, whose reply has said what was put back.
    reported: EventId,
    /// Absent after an outage that outlasted the client's patience, until the next prompt.
    events: Option<LocalBoxStream<'a, Result<Frame, Trouble>>>,
}

impl Handle {
    pub fn pass_prompt(&self, id: Value, blocks: Vec<Block>) -> Result<(), Error> {
        let request = Request { id, _unanswered: self.unanswered.clone() };
        let sent = self.prompts.try_send(Prompt { request, blocks, stop: self.stop.clone() });
        sent.map_err(|_| Error::new(code::REFUSED, format_args!("{MAX_WAITING_PROMPTS} prompts are waiting already")))
    }

    pub fn has_prompts(&self) -> bool {
        Rc::strong_count(&self.unanswered) > 1
    }

    pub fn pass_response(&self, id: String, result: Option<Value>) {
        // Only responses that nobody asked for can fill it.
        let _ = self.responses.try_send((id, result));
    }

    pub fn cancel(&mut self) {
        mem::take(&mut self.stop).cancel();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<'a> Thread<'a> {
    /// `root` is the workspace, as the editor names it.
    pub fn new(
        client: &'a Client,
        outbox: &'a Outbox,
        abilities: Abilities,
        session: Session,
        root: PathBuf,
        models: Vec<ListedModel>,
        warnings: Vec<String>,
    ) -> (Self, Handle) {
        let ((prompt_sender, prompts), (response_sender, responses)) =
            (mpsc::channel(MAX_WAITING_PROMPTS), mpsc::channel(MAX_WAITING_RESPONSES));
        let (stop, unanswered) = Default::default();
        let handle = Handle { prompts: prompt_sender, responses: response_sender, stop, unanswered };
        let thread = Self {
            client,
            outbox,
            translator: Translator::new(abilities, root, models),
            asking: Asking::new(session.id.clone(), abilities),
            cursor: session.last_event_id,
            reported: 0,
            session,
            warnings,
            prompts,
            responses,
            first_stop: handle.stop.clone(),
            turn: None,
            events: None,
        };
        (thread, handle)
    }

    /// Reads the journal so far, and takes on a turn that is running. With `replays`, the editor is sent all of it.
    pub async fn catch_up(&mut self, replays: bool) -> Result<(), Trouble> {
        if !replays && !self.session.turn_in_progress {
            return Ok(());
        }
        let (client, session) = (self.client, self.session.id.clone());
        let (mut history, mut replay) = (pin!(client.history(&session, self.cursor)), Replay::default());
        self.translator.is_replaying = true;
        while let Some(frame) = history.try_next().await? {
            self.asking.note(&frame);
            let Some(event) = &frame.event else { continue };
            match (&event.body, event.turn_id) {
                (EventBody::TurnBegin { .. }, Some(id)) if event.agent_id.is_root() => {
                    self.turn =
                        Some(Attended { id, request: None, stop: self.first_stop.clone(), is_cancelling: false });
                }
                _ => drop(self.turn.take_if(|turn| frame.is_last() && frame.concerns(turn.id))),
            }
            let images = if replays { self.images(&event.body).await } else { Vec::new() };
            let updates = replay.pass(&mut self.translator, event, images);
            if replays {
                self.send(updates).await;
            }
        }
        self.translator.is_replaying = false;
        if replays {
            self.send(replay.finish()).await;
        }
        Ok(())
    }

    /// Returns once the session is closed, and any turn that the editor began has ended.
    pub async fn run(mut self) {
        self.follow();
        self.send([prompt::commands()]).await;
        let mut is_closed = false;
        // A turn that another client began goes on without the editor.
        while !is_closed || self.turn.is_none() || self.has_own_turn() {
            self.ask_editor().await;
            let cancel_due = self.cancel_due();
            tokio::select! {
                biased;
                response = self.responses.recv(), if !is_closed => match response {
                    Some((id, result)) => {
                        let response = self.asking.response(&id, result);
                        self.respond_to_server(response).await;
                    }
                    None => is_closed = true,
                },
                Some(()) = cancel_due => self.cancel().await,
                prompt = self.prompts.recv(), if !self.has_own_turn() => match prompt {
                    Some(prompt) => self.begin(prompt).await,
                    None => return,
                },
                Some(next) = async { self.events.as_mut()?.next().await } => match next {
                    Ok(frame) => self.show(&frame).await,
                    Err(trouble) => self.lose_sight(&trouble).await,
                },
            }
        }
        while let Ok(prompt) = self.prompts.try_recv() {
            self.outbox.respond(prompt.request.id, Ok(ending::stop("cancelled"))).await;
        }
    }

    fn has_own_turn(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.request.is_some())
    }

    /// Resolves once the editor has cancelled the attended turn, unless that has been passed on.
    fn cancel_due(&self) -> OptionFuture<WaitForCancellationFutureOwned> {
        self.turn.as_ref().filter(|turn| !turn.is_cancelling).map(|turn| turn.stop.clone().cancelled_owned()).into()
    }

    fn follow(&mut self) {
        let (client, session, cursor) = (self.client, self.session.id.clone(), self.cursor);
        if let Some(turn) = self.turn.as_mut().filter(|_| self.events.is_none()) {
            // A cancel that was sent during the outage may not have arrived.
            turn.is_cancelling = false;
        }
        self.events.get_or_insert_with(|| {
            Box::pin(async_stream::stream! {
                for await next in client.events(&session, cursor) {
                    yield next;
                }
            })
        });
    }

    async fn begin(&mut self, Prompt { request, blocks, stop }: Prompt) {
        self.follow();
        for warning in mem::take(&mut self.warnings) {
            self.send([self.translator.notice(&warning)]).await;
        }
        let (client, session) = (self.client, &self.session.id.clone());
        let outcome = match prompt::read(blocks, self.translator.root()) {
            Err(error) => Err(error),
            Ok(_) if stop.is_cancelled() => Ok(ending::stop("cancelled")),
            Ok(Intent::Undo) => self.report(undo::undo(client, session).await).await,
            Ok(Intent::Redo) => self.report(undo::redo(client, session).await).await,
            Ok(Intent::Resume) => return self.start(request, Start::Resume(ResumeRequest::default()), stop).await,
            Ok(Intent::Prompt(prompt)) => return self.start(request, Start::Prompt(prompt), stop).await,
        };
        self.respond(request, outcome).await;
    }

    async fn start(&mut self, request: Request, start: Start, stop: CancellationToken) {
        self.client.give_title(&self.session, &start, &stop).await;
        let outcome = match self.client.start_turn(&self.session.id, &start, &stop).await {
            Ok(id) => {
                self.turn = Some(Attended { id, request: Some(request), stop, is_cancelling: false });
                return;
            }
            Err(trouble) if trouble.may_have_acted => Err(ending::unknown(&trouble.to_string())),
            Err(_) if stop.is_cancelled() => Ok(ending::stop("cancelled")),
            Err(trouble) => Err(trouble.into()),
        };
        self.respond(request, outcome).await;
    }

    /// An error also ends the prompts that wait, so that nothing runs on top of a failure which nobody has read.
    async fn respond(&mut self, request: Request, outcome: Result<Value, Error>) {
        let waiting: Vec<_> = iter::from_fn(|| outcome.is_err().then(|| self.prompts.try_recv().ok())?).collect();
        self.outbox.respond(request.id, outcome).await;
        for Prompt { request, stop, .. } in waiting {
            let outcome = match stop.is_cancelled() {
                true => Ok(ending::stop("cancelled")),
                false => Err(Error::new(code::REFUSED, "This prompt was not sent, since the one before it failed")),
            };
            self.outbox.respond(request.id, outcome).await;
        }
    }

    /// Shows what a command did as the reply to it.
    async fn report(&mut self, lines: anyhow::Result<Vec<terminal::Line>>) -> Result<Value, Error> {
        let reply = terminal::plain(&lines?).replace('\n', "\n\n");
        self.reported = self.client.session(&self.session.id).await.map_or(0, |session| session.last_event_id);
        self.send([Translator::reply(&reply)]).await;
        Ok(ending::stop("end_turn"))
    }

    async fn cancel(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        turn.is_cancelling = true;
        // Closing a session cancels no turn of another client.
        if (turn.request.is_some() || !self.responses.is_closed())
            && let Err(trouble) = self.client.cancel_turn(&self.session.id, turn.id).await
        {
            self.update(self.translator.notice(&format!("The turn could not be cancelled: {trouble}"))).await;
        }
    }

    async fn show(&mut self, frame: &Frame) {
        self.cursor = frame.id().unwrap_or(self.cursor);
        let settled = self.asking.note(frame);
        self.withdraw(settled).await;
        let is_own = self.turn.as_ref().is_some_and(|turn| turn.request.is_some() && frame.concerns(turn.id));
        if let Some(event) = &frame.event {
            // The editor has shown its own prompt, and gets its ending as a response.
            let is_known = match event.body {
                EventBody::FilesRestored { .. } => self.cursor <= self.reported,
                EventBody::TurnBegin { .. } => is_own,
                _ => is_own && frame.is_last(),
            };
            if matches!(event.body, EventBody::SessionUpdated { .. }) {
                self.show_settings().await;
            } else if !is_known {
                let images = self.images(&event.body).await;
                let updates = self.translator.translate(event, images);
                self.send(updates).await;
            }
        }
        let ended = self.turn.take_if(|turn| frame.is_last() && frame.concerns(turn.id));
        if let Some(Attended { request: Some(request), is_cancelling, .. }) = ended {
            let body = frame.event.as_ref().map(|event| &event.body);
            let (remark, outcome) = ending::respond(body, is_cancelling, self.translator.calls());
            self.send(remark.map(|text| self.translator.notice(&text))).await;
            self.respond(request, outcome).await;
        }
    }

    /// The event does not have all of them, such as `read_only`.
    async fn show_settings(&mut self) {
        if let Ok(session) = self.client.session(&self.session.id).await {
            let old = mem::replace(&mut self.session, session);
            self.send(settings::changes(&old, &self.session, self.translator.models())).await;
        }
    }

    /// The turn stays attended: if it is still running at the next prompt, the editor is asked for its approvals again.
    async fn lose_sight(&mut self, trouble: &Trouble) {
        self.events = None;
        let unanswered = self.asking.withdraw();
        self.withdraw(unanswered).await;
        if let Some(request) = self.turn.as_mut().and_then(|turn| turn.request.take()) {
            self.respond(request, Err(ending::unknown(&trouble.to_string()))).await;
        }
    }

    async fn withdraw(&self, requests: Vec<String>) {
        for request in requests {
            self.outbox.notify("$/cancel_request", json!({"requestId": request})).await;
        }
    }

    /// Asks what the attended turn is waiting for. Another client's turn is for that client to answer.
    async fn ask_editor(&mut self) {
        let turn = self.turn.as_ref().filter(|turn| !turn.stop.is_cancelled() && self.events.is_some());
        let Some(turn) = turn.map(|turn| turn.id) else { return };
        while let Some(step) = self.asking.next(turn, self.translator.calls()) {
            match step {
                Step::Request { id, method, params } => self.outbox.request(&id, method, params).await,
                Step::Decline(response) => self.respond_to_server(Some(response)).await,
            }
        }
    }

    async fn respond_to_server(&mut self, response: Option<Response>) {
        // An editor that cancels also dismisses its questions. Were those passed on first, the model would go on.
        let Some(response) = response.filter(|_| self.turn.as_ref().is_some_and(|turn| !turn.stop.is_cancelled()))
        else {
            return;
        };
        if let Err(trouble) = response.send(self.client, &self.session.id).await {
            self.send([self.translator.notice(&format!("Your answer did not count: {trouble}"))]).await;
        }
    }

    /// The images that an event names, as content.
    async fn images(&self, body: &EventBody) -> Vec<Value> {
        let named = match body {
            EventBody::TurnBegin { images, .. } | EventBody::PromptSteered { images, .. } => &images[..],
            EventBody::ToolResultDelta { result, .. } => &result.images[..],
            _ => &[],
        };
        let mut images = Vec::new();
        for ImageRef { blob_id, media_type } in named {
            images.push(match self.client.blob(&self.session.id, blob_id).await {
                Ok(bytes) => json!({"type": "image", "mimeType": media_type, "data": BASE64_STANDARD.encode(bytes)}),
                Err(trouble) => json!({"type": "text", "text": format!("[An image cannot be shown: {trouble}]")}),
            });
        }
        images
    }

    /// It waits while the editor does not read. A cancel is passed on all the same.
    async fn send(&mut self, updates: impl IntoIterator<Item = Value>) {
        for update in updates {
            let mut sent = pin!(self.update(update));
            tokio::select! {
                biased;
                () = &mut sent => {}
                // Both go on: `sent` has a place in the outbox's queue, which other sessions would wait behind.
                Some(()) = self.cancel_due() => tokio::join!(sent, self.cancel()).0,
            }
        }
    }

    fn update(&self, update: Value) -> impl Future<Output = ()> + use<'a> {
        self.outbox.notify("session/update", json!({"sessionId": self.session.id, "update": update}))
    }
}
