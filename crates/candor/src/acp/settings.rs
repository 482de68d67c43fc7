//! What a person can choose in the editor: the model, and as the session's mode its approval policy or read-only.

use candor_protocol::{Session, SessionPatch, wire_name};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{Error, parse};
use crate::client::ListedModel;

const READ_ONLY: &str = "read_only";
const MODES: [(&str, &str, &str); 4] = [
    ("auto", "Ask before changes", "Asks unless a call only reads"),
    ("interactive", "Always ask", "Asks before every call"),
    ("yolo", "Never ask", "Runs every call that no rule holds back"),
    (READ_ONLY, "Read only", "For planning: only reads run"),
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
    let modes = MODES.map(|(id, name, about)| json!({"id": id, "name": name, "description": about}));
    json!({
        "sessionId": session.id,
        "modes": {"currentModeId": mode(session), "availableModes": modes},
        "configOptions": options(session, models),
    })
}

pub fn options(session: &Session, listed: &[ListedModel]) -> Value {
    let (mode, model) = (mode(session), &session.model);
    let modes = MODES.map(|(id, name, about)| json!({"value": id, "name": name, "description": about}));
    let unlisted = listed.iter().all(|listed| listed.id != *model).then_some(model);
    let names = unlisted.into_iter().chain(listed.iter().map(|listed| &listed.id));
    let models: Vec<_> = names.map(|name| json!({"value": name, "name": name})).collect();
    json!([
        {"id": "mode", "name": "Mode", "category": "mode", "type": "select", "currentValue": mode, "options": modes},
        {"id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": model, "options": models},
    ])
}

/// The updates that take an editor from one state of a session to the next.
pub fn changes(old: &Session, new: &Session, models: &[ListedModel]) -> Vec<Value> {
    let has_new_mode = mode(old) != mode(new);
    let updates = [
        (old.title != new.title, json!({"sessionUpdate": "session_info_update", "title": new.title})),
        (has_new_mode, json!({"sessionUpdate": "current_mode_update", "currentModeId": mode(new)})),
        (
            has_new_mode || old.model != new.model,
            json!({"sessionUpdate": "config_option_update", "configOptions": options(new, models)}),
        ),
    ];
    updates.into_iter().filter_map(|(has_changed, update)| has_changed.then_some(update)).collect()
}

pub fn patch(params: Value) -> Result<SessionPatch, Error> {
    let Choice { mode_id, config_id, value } = parse(params)?;
    match (mode_id, config_id.as_deref(), value) {
        (Some(mode), ..) | (_, Some("mode"), Some(mode)) => {
            let approval_policy = (mode != READ_ONLY).then(|| parse(mode.into())).transpose()?;
            Ok(SessionPatch { approval_policy, read_only: Some(approval_policy.is_none()), ..SessionPatch::default() })
        }
        (_, Some("model"), model @ Some(_)) => Ok(SessionPatch { model, ..SessionPatch::default() }),
        _ => Err(Error::invalid("expected a `modeId`, or a `value` for the `configId` mode or model")),
    }
}

fn mode(session: &Session) -> String {
    if session.read_only { READ_ONLY.to_owned() } else { wire_name(session.approval_policy) }
}
