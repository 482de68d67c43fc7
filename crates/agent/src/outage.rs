//! Waiting out a short outage of the database, such as its restart.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Repeats `attempt` until `deadline`, for as long as it fails with an error that `may_pass`.
pub async fn persist<T, E, F: Future<Output = Result<T, E>>>(
    attempt: impl Fn() -> F,
    may_pass: impl Fn(&E) -> bool,
    deadline: Instant,
) -> Result<T, E> {
    loop {
        match attempt().await {
            Err(error) if may_pass(&error) && Instant::now() < deadline => {}
            outcome => return outcome,
        }
        sleep(RETRY_PAUSE).await;
    }
}
