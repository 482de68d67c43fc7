//! Follows a turn to its ending, and answers for the person at the keyboard.

use std::{collections::VecDeque, pin::pin, time::Duration};

use candor_protocol::{Approval, ApproveRequest, CancelRequest, EventBody, TurnId};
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
    let post = async |route: &'static str, body: Value| {
        (route, client.send::<Value>(client.request(Method::POST, &["sessions", session, route]).json(&body)).await)
    };
    let approve = |answer: ApproveRequest| post("approve", json!(answer));
    // A turn is named after its first event.
    let mut events = pin!(client.events(session, turn.0.saturating_sub(1)));
    let mut interrupted = interrupted.fuse();
    let mut requests = FuturesUnordered::new();
    let mut redraw = interval(REDRAW);
    redraw.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // While a question is on the screen, events wait here, so that it stays the last thing there.
    let (mut question, mut held) = (None::<Approval>, VecDeque::<Frame>::new());
    let mut is_cancelling = false;

    view.begin();
    loop {
        while let Some(frame) = held.pop_front_if(|_| question.is_none()) {
            if let Some(status) = view.show(&frame) {
                return status;
            }
            let Some(EventBody::ApprovalRequest { approval }) = frame.event.map(|event| event.body) else { continue };
            if is_cancelling || held.iter().any(|later| settles(later, &approval)) {
                continue;
            }
            match &keyboard {
                Some(keyboard) => {
                    keyboard.ask(&approval);
                    question = Some(approval);
                }
                None => requests.push(approve(approval::deny_unattended(&approval))),
            }
        }
        tokio::select! {
            next = events.next(), if held.len() < MAX_HELD_EVENTS => match next {
                Some(Ok(frame)) if concerns(&frame, turn) => {
                    question.take_if(|approval| settles(&frame, approval));
                    held.push_back(frame);
                }
                Some(Ok(_)) => {}
                Some(Err(trouble)) => return view.lose_sight(&trouble.to_string()),
                None => return view.lose_sight("the stream ended"),
            },
            Some(answer) = async { Some(keyboard.as_ref()?.answer(question.as_ref()?).await) } => {
                question = None;
                requests.push(approve(answer));
            }
            Ok(()) = &mut interrupted => {
                (question, is_cancelling) = (None, true);
                requests.push(post("cancel", json!(CancelRequest { turn_id: Some(turn) })));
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

/// Another client may answer first, or the request may lapse.
fn settles(frame: &Frame, approval: &Approval) -> bool {
    frame.is_last() || (frame.json["type"] == "ApprovalResponse" && frame.json["request_id"] == approval.request_id)
}
