//! Asks the operator's hooks on a session's behalf.

use candor_session::record::Author;

use super::LiveSession;
use crate::{
    Refusal,
    hooks::{Asker, Topic, Verdict},
};

impl LiveSession {
    /// Fails, and asks nobody, if the session's secrets cannot be masked.
    pub(crate) async fn ask_hooks(&self, by: Author, topic: Topic<'_>) -> Result<Verdict, Refusal> {
        let settings = &self.services.settings;
        let (tenant, secret_variables) = (self.tenant.as_str(), &*settings.secret_variables);
        let asker = Asker { tenant, session_id: &self.id, by, mask: self.mask()?, secret_variables };
        Ok(settings.hooks.ask(&asker, topic).await)
    }
}
