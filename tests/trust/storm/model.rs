//! A model that improvises. The last `<plan SEED>` in its conversation decides what it does.

use fastrand::Rng;

use super::marks::{FILES_PER_FOLDER, marked, new_mark};
use crate::harness::*;

/// A prompt that gets one of the two answers below, and no call.
pub const PROBE: &str = "<probe>";
pub const WARNED: &str = "I was told of an unknown call.";
const UNWARNED: &str = "I was told of nothing.";
pub const CLIENT_TOOL: &str = "in_the_editor";

pub fn plan(rng: &mut Rng) -> String {
    format!("<plan {}>", rng.u64(..))
}

pub fn reply(request: &Request) -> Reply {
    if let Some(why) = candor_models::violation(request.api, &request.json) {
        return Http::saying(400, &why).into();
    }
    let news = request.news();
    if news.contains(PROBE) {
        return if news.contains("unknown") { WARNED } else { UNWARNED }.into();
    }
    let text = request.text();
    let seed = text.rsplit("<plan ").find_map(|rest| rest.split_once('>')?.0.parse::<u64>().ok()).unwrap_or_default();
    // A retry sends the same request, so a cut cannot depend on the request alone.
    if new_mark().ends_with("33") {
        return reply!["Cut ", bash(marked(&new_mark(), "true")), CUT];
    }
    let mut rng = Rng::with_seed(seed.wrapping_add(request.replies() as u64));
    let is_child = request.opening().contains("As a child");
    let mut parts = vec!["Working ".into(), pause(rng.u64(..10)), "on it. ".into()];
    if rng.u8(..100) < if is_child { 45 } else { 55 } {
        parts.extend((0..rng.u8(1..=3)).map(|_| some_call(&mut rng, is_child)));
    }
    parts.into()
}

fn some_call(rng: &mut Rng, is_child: bool) -> Part {
    let mark = new_mark();
    let in_background =
        |command| call("bash_run", json!({"command": marked(&mark, command), "run_in_background": true}));
    match rng.u8(..if is_child { 10 } else { 12 }) {
        0 => bash(marked(&mark, "echo quick")),
        1 => bash(marked(&mark, "echo slow; sleep 0.03; false")),
        2 => bash(marked(&mark, "setsid sleep 120 >/dev/null 2>&1 &")),
        3 => bash(marked(
            &mark,
            &format!("mkdir {mark}; for n in {{1..{FILES_PER_FOLDER}}}; do echo $n >{mark}/$n; done"),
        )),
        4 => in_background("sleep 0.05"),
        5 => in_background("echo waiting; sleep 120"),
        6 | 7 => call("file_write", json!({"path": mark, "content": "written\n"})),
        8 => call(CLIENT_TOOL, json!({"mark": mark})),
        9 => call("glob_files", json!({"pattern": mark})),
        _ => call("subagent", json!({"goal": format!("As a child, {}", plan(rng)), "background": rng.bool()})),
    }
}
