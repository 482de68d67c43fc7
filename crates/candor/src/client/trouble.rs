//! Why a request got no good answer, and how long to keep trying.

use std::{error::Error, fmt, time::Duration};

use reqwest::{Response, StatusCode, Url, header::RETRY_AFTER};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::terminal::{self, Tone};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Trouble {
    cause: String,
    /// The server's own name for a refusal.
    code: String,
    /// It may pass by itself.
    is_transient: bool,
    retry_after: Duration,
    /// The server may have carried the request out.
    pub may_have_acted: bool,
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

impl Trouble {
    pub(super) fn in_transit(url: &Url, error: &reqwest::Error) -> Self {
        if !error.is_connect() {
            return Self::broken(error);
        }
        Self { cause: format!("cannot reach {url}: {}", root_cause(error)), is_transient: true, ..Self::default() }
    }

    pub(super) fn broken(error: &reqwest::Error) -> Self {
        let cut = Self::cut();
        Self { cause: format!("{} ({})", cut.cause, root_cause(error)), ..cut }
    }

    pub(super) fn cut() -> Self {
        let cause = "the connection to the server was lost".to_owned();
        Self { cause, is_transient: true, may_have_acted: true, ..Self::default() }
    }

    /// The user gave the request up.
    pub fn stopped(may_have_acted: bool) -> Self {
        let cause = match may_have_acted {
            true => "you stopped it before the server had accepted it",
            false => "you stopped it before the prompt was sent. Nothing ran",
        };
        Self { cause: cause.to_owned(), is_transient: true, may_have_acted, ..Self::default() }
    }

    pub(super) fn unreadable(why: impl fmt::Display) -> Self {
        let cause = format!("the reply is not what a Candor server sends: {why}. Check the URL");
        Self { cause, may_have_acted: true, ..Self::default() }
    }

    pub(super) async fn refusal(response: Response) -> Self {
        let status = response.status();
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let Problem { code, detail } = super::read_json(response).await.unwrap_or_else(|_| Problem {
            code: String::new(),
            detail: format!("the reply is {status}, and not from a Candor server. Check the URL"),
        });
        let cause = match status {
            StatusCode::UNAUTHORIZED => "the server needs a valid key. Put one in CANDOR_API_KEY".to_owned(),
            _ if code == "turn_in_progress" => "the session is busy with another turn. Wait for its ending".to_owned(),
            _ => detail,
        };
        Self {
            cause,
            // The same `Idempotency-Key` would only bring back the result of a revert that stopped short.
            is_transient: matches!(status.as_u16(), 408 | 429 | 502..=504) && code != "partly_restored",
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
            // A proxy that gave up, or a commit that was cut off, says nothing of what was done.
            may_have_acted: status.is_server_error() && code != "draining",
            code,
        }
    }

    /// Whether the same request could succeed later.
    pub fn may_pass(&self) -> bool {
        self.is_transient || matches!(self.code.as_str(), "turn_in_progress" | "session_in_use")
    }

    pub fn is_turn_in_progress(&self) -> bool {
        self.code == "turn_in_progress"
    }

    pub fn is_not_found(&self) -> bool {
        self.code == "not_found"
    }
}

fn root_cause(error: &reqwest::Error) -> &dyn Error {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last().unwrap_or(error)
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl Error for Trouble {}

/// A run of failed attempts.
pub(super) struct Outage {
    patience: Duration,
    began: Option<Instant>,
    pause: Duration,
}

impl Outage {
    pub fn new(patience: Duration) -> Self {
        Self { patience, began: None, pause: FIRST_PAUSE }
    }

    pub fn end(&mut self) {
        *self = Self::new(self.patience);
    }

    /// Pauses before the next attempt, or gives `trouble` back if there is to be none.
    pub async fn wait(&mut self, trouble: Trouble) -> Result<(), Trouble> {
        let is_news = self.began.is_none();
        let pause = self.pause.max(trouble.retry_after);
        let left = self.patience.saturating_sub(self.began.get_or_insert_with(Instant::now).elapsed());
        if !trouble.is_transient || pause > left {
            return Err(trouble);
        }
        if is_news {
            let (cause, patience) = (trouble.cause.trim_end_matches('.'), humantime::format_duration(self.patience));
            terminal::say(&[Tone::Doubt.of(format_args!("↻ Trying again for up to {patience}: {cause}."))]);
        }
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        sleep(pause).await;
        Ok(())
    }
}
