//! What a person can choose in the editor: the model, and the approval policy as the session's mode.

use candor_protocol::{ApprovalPolicy, Session, SessionPatch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{Error, parse};
use crate::client::ListedModel;

const MODES: [(ApprovalPolicy, &str, &str); 3] = [
    (ApprovalPolicy::Auto, "Ask before changes", "Asks unless a call only reads"),
    (ApprovalPolicy::Interactive, "Always ask", "Asks before every call"),
    (ApprovalPolicy::Yolo, "Never ask", "Runs every call"),
];

/// The parameters of `session/set_mode` or of `session/set_config_option`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Choice {
    mode_id: Option<String>,
    config_id: Option<String>,
    value: Option<String>,
}

/// The reply to a request that opens a session. `modes` is for editors that do not know `configOptions`.
pub fn of_opened(session: &Session, models: &[ListedModel]) -> Value {
    let modes = MODES.map(|(policy, name, about)| json!({"id": policy, "name": name, "description": about}));
    json!({
        "sessionId": session.id,
        "modes": {"currentModeId": session.approval_policy, "availableModes": modes},
        "configOptions": options(&session.model, session.approval_policy, models),
    })
}

pub fn options(model: &str, policy: ApprovalPolicy, listed: &[ListedModel]) -> Value {
    let modes = MODES.map(|(policy, name, about)| json!({"value": policy, "name": name, "description": about}));
    let unlisted = listed.iter().all(|listed| listed.id != model).then_some(model);
    let names = unlisted.into_iter().chain(listed.iter().map(|listed| listed.id.as_str()));
    let models: Vec<_> = names.map(|name| json!({"value": name, "name": name})).collect();
    json!([
        {"id": "mode", "name": "Approvals", "category": "mode", "type": "select", "currentValue": policy, "options": modes},
        {"id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": model, "options": models},
    ])
}

pub fn patch(params: Value) -> Result<SessionPatch, Error> {
    let Choice { mode_id, config_id, value } = parse(params)?;
    match (mode_id, config_id.as_deref(), value) {
        (Some(mode), ..) | (_, Some("mode"), Some(mode)) => {
            Ok(SessionPatch { approval_policy: Some(parse(mode.into())?), ..SessionPatch::default() })
        }
        (_, Some("model"), model @ Some(_)) => Ok(SessionPatch { model, ..SessionPatch::default() }),
        _ => Err(Error::invalid("expected a `modeId`, or a `value` for the `configId` mode or model")),
    }
}
