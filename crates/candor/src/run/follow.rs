//! Follows a turn to its ending, and answers for the person at the keyboard.

use std::{collections::VecDeque, pin::pin, time::Duration};

use candor_protocol::{Approval, CancelRequest, EventBody, Question, TurnId};
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{MissedTickBehavior, interval},
};

use super::{
    Status,
    approval::{self, Keyboard},
    question,
    view::View,
};
use crate::{
    client::{Client, Frame},
    terminal::{self, Tone},
};

const REDRAW: Duration = Duration::from_millis(100);
/// Past this, the stream is not read until the question has its answer.
const MAX_HELD_EVENTS: usize = 4096;

pub async fn to_ending(
    client: &Client,
    session: &str,
    turn: TurnId,
    mut view: View<'_>,
    keyboard: Option<Keyboard>,
    interrupted: oneshot::Receiver<()>,
) -> Status {
    let post = async |(route, body): Post| {
        (route, client.send::<Value>(client.request(Method::POST, &["sessions", session, route]).json(&body)).await)
    };
    // A turn is named after its first event.
    let mut events = pin!(client.events(session, turn.0.saturating_sub(1)));
    let mut interrupted = interrupted.fuse();
    let mut requests = FuturesUnordered::new();
    let mut redraw = interval(REDRAW);
    redraw.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // While a question is on the screen, events wait here, so that it stays the last thing there.
    let (mut question, mut held) = (None::<Pending>, VecDeque::<Frame>::new());
    let mut is_cancelling = false;

    view.begin();
    loop {
        while let Some(frame) = held.pop_front_if(|_| question.is_none()) {
            if let Some(status) = view.show(&frame) {
                return status;
            }
            let Some(pending) = Pending::of(frame) else { continue };
            if is_cancelling || held.iter().any(|later| pending.is_settled_by(later)) {
                continue;
            }
            match &keyboard {
                Some(keyboard) => {
                    pending.ask(keyboard);
                    question = Some(pending);
                }
                None => requests.push(post(pending.refuse_unattended())),
            }
        }
        tokio::select! {
            next = events.next(), if held.len() < MAX_HELD_EVENTS => match next {
                Some(Ok(frame)) if concerns(&frame, turn) => {
                    question.take_if(|pending| pending.is_settled_by(&frame));
                    held.push_back(frame);
                }
                Some(Ok(_)) => {}
                Some(Err(trouble)) => return view.lose_sight(&trouble.to_string()),
                None => return view.lose_sight("the stream ended"),
            },
            Some(answer) = async { Some(question.as_ref()?.answer(keyboard.as_ref()?).await) } => {
                question = None;
                requests.push(post(answer));
            }
            Ok(()) = &mut interrupted => {
                (question, is_cancelling) = (None, true);
                requests.push(post(("cancel", json!(CancelRequest { turn_id: Some(turn) }))));
            }
            Some((route, reply)) = requests.next() => {
                if let Err(trouble) = reply {
                    terminal::say(&[Tone::Doubt.of(format_args!("The request to {route} failed: {trouble}"))]);
                }
            }
            _ = redraw.tick(), if question.is_none() => view.draw_progress(),
        }
    }
}

/// A deleted session and broken storage end the turn too, with an event that may name none.
fn concerns(frame: &Frame, turn: TurnId) -> bool {
    frame.json["turn_id"] == turn.to_string() || (frame.is_last() && frame.json["turn_id"].is_null())
}

/// One of the session's routes, and a body for it.
type Post = (&'static str, Value);

/// What a turn waits for a person to answer.
enum Pending {
    Approval(Approval),
    Question(Question),
}

impl Pending {
    fn of(frame: Frame) -> Option<Self> {
        match frame.event?.body {
            EventBody::ApprovalRequest { approval } => Some(Self::Approval(approval)),
            EventBody::QuestionAsked { question } => Some(Self::Question(question)),
            _ => None,
        }
    }

    fn ask(&self, keyboard: &Keyboard) {
        match self {
            Self::Approval(approval) => keyboard.ask(approval),
            Self::Question(asked) => question::ask(keyboard, asked),
        }
    }

    async fn answer(&self, keyboard: &Keyboard) -> Post {
        match self {
            Self::Approval(approval) => ("approve", json!(keyboard.answer(approval).await)),
            Self::Question(asked) => ("answers", json!(question::answer(keyboard, asked).await)),
        }
    }

    fn refuse_unattended(&self) -> Post {
        match self {
            Self::Approval(approval) => ("approve", json!(approval::deny_unattended(approval))),
            Self::Question(asked) => ("answers", json!(question::decline_unattended(asked))),
        }
    }

    /// Another client may answer first, or the time may run out.
    fn is_settled_by(&self, frame: &Frame) -> bool {
        let (kind, field, id) = match self {
            Self::Approval(approval) => ("ApprovalResponse", "request_id", approval.request_id.clone()),
            Self::Question(asked) => ("ToolResultDelta", "call_id", asked.call_id.to_string()),
        };
        frame.is_last() || (frame.json["type"] == kind && frame.json[field] == id)
    }
}
