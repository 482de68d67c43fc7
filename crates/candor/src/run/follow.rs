//! Starts a turn, follows it to its ending, and answers for the person at the keyboard.

use std::{collections::VecDeque, pin::pin, time::Duration};

use candor_protocol::{EventId, TurnId};
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::time::{MissedTickBehavior, interval};

use super::{Status, interrupt::Watch, keyboard::Keyboard, view::View};
use crate::{
    ask::{Ask, Response},
    client::{Client, Frame, Start, Trouble},
    terminal::{self, Tone},
};

const REDRAW: Duration = Duration::from_millis(100);
/// Past this, the stream is not read until the question has its answer.
const MAX_HELD_EVENTS: usize = 4096;

/// An error means that no turn began.
pub async fn turn(
    client: &Client,
    session: &str,
    start: &Start,
    mut view: View<'_>,
    watch: Watch,
) -> Result<Status, Trouble> {
    match client.start_turn(session, start, &watch.stop).await {
        Ok(turn) => Ok(to_ending(client, session, turn, 0, view, &watch).await),
        Err(trouble) if trouble.may_have_acted => Ok(view.lose_sight(&trouble.to_string())),
        Err(trouble) => Err(trouble),
    }
}

/// Shows `turn` from its start. Events up to `past` have happened already, and may have answered its questions.
pub async fn to_ending(
    client: &Client,
    session: &str,
    turn: TurnId,
    past: EventId,
    mut view: View<'_>,
    watch: &Watch,
) -> Status {
    let keyboard = Keyboard::open();
    let respond = |response: Response| response.send(client, session).map(|sent| ("answer", sent)).boxed_local();
    // A turn is named after its first event.
    let mut events = pin!(client.events(session, turn.0.saturating_sub(1)));
    let mut requests = FuturesUnordered::new();
    let mut redraw = interval(REDRAW);
    redraw.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // While a question is on the screen, events wait here, so that it stays the last thing there.
    let (mut question, mut held) = (None::<Ask>, VecDeque::<Frame>::new());
    let (mut is_cancelling, mut is_behind) = (false, false);

    view.begin();
    loop {
        let shows = !is_behind || held.len() == MAX_HELD_EVENTS;
        while let Some(frame) = held.pop_front_if(|_| shows && question.is_none()) {
            if let Some(status) = view.show(&frame) {
                return status;
            }
            let Some(ask) = Ask::of(&frame) else { continue };
            if is_cancelling || held.iter().any(|later| ask.is_settled_by(later)) {
                continue;
            }
            match &keyboard {
                Some(keyboard) => keyboard.show(question.insert(ask)),
                None => {
                    view.nobody_to_ask(&ask);
                    requests.push(respond(ask.unattended()));
                }
            }
        }
        tokio::select! {
            next = events.next(), if held.len() < MAX_HELD_EVENTS => match next {
                Some(Ok(frame)) => {
                    is_behind = frame.id().is_some_and(|id| id < past);
                    if frame.concerns(turn) {
                        question.take_if(|ask| ask.is_settled_by(&frame));
                        held.push_back(frame);
                    }
                }
                Some(Err(trouble)) => return view.lose_sight(&trouble.to_string()),
                None => return view.lose_sight("the stream ended"),
            },
            Some(response) = async { Some(keyboard.as_ref()?.response(question.as_ref()?).await) } => {
                question = None;
                requests.push(respond(response));
            }
            () = watch.stop.cancelled(), if !is_cancelling => {
                (question, is_cancelling) = (None, true);
                requests.push(client.cancel_turn(session, turn).map(|sent| ("cancel", sent)).boxed_local());
            }
            Some((what, sent)) = requests.next() => {
                if let Err(trouble) = sent {
                    terminal::say(&[Tone::Doubt.of(format_args!("The request to {what} failed: {trouble}"))]);
                }
            }
            _ = redraw.tick(), if question.is_none() => view.draw_progress(),
        }
    }
}
