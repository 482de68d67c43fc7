//! The script. A scene never claims that a call went well: the user may have denied it, so it quotes the result.

use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{
    cue::Cue,
    provider::{Reply, Speech},
};

const PACE: Duration = Duration::from_millis(8);
const SLOW_TIME: Duration = Duration::from_secs(6);
const MAX_QUOTED_LINES: usize = 12;
/// Each call is four events.
const FLOOD_STEPS: usize = 50;
const FLOOD_CALLS_PER_STEP: usize = 24;

const GREETING: &str = "def greet(name):\n    return \"Hello, \" + name\n\n\nprint(greet(\"world\"))\n";
/// A bar chart, 240 by 120.
const CHART_PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAPAAAAB4CAMAAAD7aI8VAAAAD1BMVEX39fCeyuFrrtYxgr0IUZxjzXWnAAAAiUlEQVR42u3P\
    SQkAMBAEsF7+NRfqYGBf3cRBxgAAgOcEhIWFhYWFhYWFhYWFhYWFhYWFhYWFhVuHd0BYWFhYWFhYWFhYWFhYWFhYWLjaCggLCwsLCwsLCwsLCwsLCwsL\
    CwsLCwu3Ds+AsLCwsLCwsLCwsLCwsLCwsLCwsLCwsLCwsLDwz2EAAApc5ZGDfT/5GkwAAAAASUVORK5CYII=";

pub struct Scene {
    pub word: &'static str,
    pub shows: &'static str,
    play: fn(&Cue) -> Reply,
}

const fn scene(word: &'static str, shows: &'static str, play: fn(&Cue) -> Reply) -> Scene {
    Scene { word, shows, play }
}

pub const SCENES: [Scene; 19] = [
    scene("read", "one read-only call, which needs no approval", read),
    scene("edit", "writes a file and changes it: approvals with a diff", edit),
    scene("run", "a command with live output", run),
    scene("retry", "a reply that is cut off, voided and retried", retry),
    scene("slow", "text over six seconds: time to cancel, steer or reload", slow),
    scene("task", "a background command that fails", task),
    scene("subagent", "a child that makes a call and reports", subagent),
    scene("image", "makes a PNG and looks at it", image),
    scene("client", "calls the session's first client tool", client),
    scene("flood", "about 5,000 events, quickly", flood),
    scene("loop", "repeats a call until the turn is blocked", repeat),
    scene("crash", "a file, a command, then the provider fails: unsafe to retry", crash),
    scene("unknown", "a command that times out, then a failure: outcome unknown", unknown),
    scene("fatal", "a command that exits 1: tool_fatal if fatal_tools has bash_run", fatal),
    scene("auth", "provider_auth", |cue| refuse(cue, StatusCode::UNAUTHORIZED, "invalid_api_key")),
    scene("quota", "provider_quota", |cue| refuse(cue, StatusCode::TOO_MANY_REQUESTS, "insufficient_quota")),
    scene("rejected", "provider_rejected", |cue| refuse(cue, StatusCode::BAD_REQUEST, "invalid_request_error")),
    scene("unavailable", "provider_unavailable, after retries", outage),
    scene("overflow", "context_overflow", |cue| refuse(cue, StatusCode::BAD_REQUEST, "context_length_exceeded")),
];

/// The scene of the first word in the prompt that names one.
pub fn play(cue: &Cue) -> Reply {
    // Only a request for a summary offers no tools.
    if cue.tools.is_empty() {
        return say("The user tried scenes of the scripted demo.");
    }
    let mut words = cue.prompt.split(|letter: char| !letter.is_alphanumeric());
    let scene = words.find_map(|word| SCENES.iter().find(|scene| scene.word.eq_ignore_ascii_case(word)));
    scene.map_or_else(introduction, |scene| (scene.play)(cue))
}

fn speech(text: impl Into<String>) -> Speech {
    Speech { text: text.into(), pace: PACE, ..Speech::default() }
}

fn say(text: impl Into<String>) -> Reply {
    Reply::Speak(speech(text))
}

fn call(text: &str, tool: &str, arguments: Value) -> Reply {
    Reply::Speak(Speech { calls: vec![(tool.to_owned(), arguments)], ..speech(text) })
}

fn report(lead: &str, cue: &Cue) -> Reply {
    let lines: Vec<_> = cue.result.lines().take(MAX_QUOTED_LINES).collect();
    say(format!("{lead}\n\n```text\n{}\n```", lines.join("\n").replace("```", "'''")))
}

/// `greet.py`, then `greet_2.py` and so on, so that each playing has a diff of its own.
fn new_file(cue: &Cue, stem: &str, extension: &str) -> String {
    match cue.earlier_writes {
        0 => format!("{stem}.{extension}"),
        earlier => format!("{stem}_{}.{extension}", earlier + 1),
    }
}

fn introduction() -> Reply {
    let rows: String = SCENES.iter().map(|scene| format!("| `{}` | {} |\n", scene.word, scene.shows)).collect();
    let text = format!(
        "## This is a scripted demo\n\n\
         I am **not a real model**: I follow a script. The tools, the journal and the failures are *real*.\n\n\
         Put one of these words in a prompt:\n\n\
         | Word | What it shows |\n|---|---|\n{rows}\n\
         Two more failures are yours to cause, during `slow`:\n\n\
         - `cancelled`: cancel the turn\n\
         - `interrupted`: stop the server\n\n\
         To use a real model:\n\n```sh\nANTHROPIC_API_KEY=... candor serve\n```"
    );
    Reply::Speak(Speech {
        thinking: "The prompt names no scene, so I will say what I am and list them.",
        ..speech(text)
    })
}

fn read(cue: &Cue) -> Reply {
    match cue.step {
        0 => call("I will look at what the workspace holds.", "glob_files", json!({"pattern": "**/*"})),
        _ => report("That changed nothing. The search returned:", cue),
    }
}

fn edit(cue: &Cue) -> Reply {
    let path = new_file(cue, "greet", "py");
    match cue.step {
        0 => call("First I will write a small program.", "file_write", json!({"path": path, "content": GREETING})),
        1 => call(
            "Next I will change its greeting.",
            "file_replace",
            json!({"path": path, "old": "\"Hello, \" + name", "new": "f\"Hello, {name}!\""}),
        ),
        _ => report("That was my last edit. The tool returned:", cue),
    }
}

fn run(cue: &Cue) -> Reply {
    // Not a loop, which no approval for the session could cover.
    let command = [1, 2, 3, 4].map(|n| format!("echo 'check {n} of 4 passed'")).join("; sleep 0.4; ");
    match cue.step {
        0 => call("I will run some checks.", "bash_run", json!({"command": command})),
        _ => report("The command returned:", cue),
    }
}

fn retry(_: &Cue) -> Reply {
    Reply::Stumble(
        speech("This first attempt will break off in the middle of a"),
        speech("This is the second attempt. The first was cut off, so the server voided it and asked again."),
    )
}

fn slow(_: &Cue) -> Reply {
    let text = "This reply takes its time, so that you can act while a turn runs. Reload the page, and it goes on from \
        where it was. Send a prompt that steers it, or one that waits behind it. Cancel it, or restart the server, and the \
        turn still has exactly one ending. Or do nothing, and it ends here.";
    Reply::Speak(Speech { pace: SLOW_TIME / text.split(' ').count() as u32, ..speech(text) })
}

fn task(cue: &Cue) -> Reply {
    let command = r#"echo "Compiling app"; sleep 1.5; echo "App.java:7: error: ';' expected" >&2; exit 1"#;
    let task_id = cue.result.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter));
    let task_id = task_id.into_iter().find(|word| word.starts_with("task") && word.ends_with(char::is_numeric));
    match (cue.step, task_id) {
        (0, _) => {
            call("I will build in the background.", "bash_run", json!({"command": command, "run_in_background": true}))
        }
        (1, Some(id)) => call("Now I will wait for it.", "task_output", json!({"task_id": id, "wait_seconds": 30})),
        _ => report("This is what became of the build:", cue),
    }
}

fn subagent(cue: &Cue) -> Reply {
    // The child plays the `read` scene.
    let goal = "Read the workspace, and report which files it holds.";
    match cue.step {
        0 => call("I will hand this to a subagent.", "subagent", json!({"goal": goal})),
        _ => say(format!("This came back:\n\n> {}", cue.result.trim_end().replace('\n', "\n> "))),
    }
}

fn image(cue: &Cue) -> Reply {
    let command = json!({"command": r#"echo "$PNG" | base64 -d > chart.png"#, "env": {"PNG": CHART_PNG}});
    match cue.step {
        0 => call("I will make a chart.", "bash_run", command),
        1 => call("Now I will look at it.", "file_read", json!({"path": "chart.png"})),
        _ => report("A real model would now describe the picture. The tool returned:", cue),
    }
}

fn client(cue: &Cue) -> Reply {
    let is_servers = |name: &str| candor_agent::is_builtin_tool(name) || candor_agent::is_optional_tool(name);
    let is_clients = |name: &str| !name.starts_with("mcp__") && !is_servers(name);
    let mut tools = cue.tools.iter().filter_map(|tool| Some((tool["name"].as_str()?, &tool["parameters"])));
    match (cue.step, tools.find(|(name, _)| is_clients(name))) {
        (_, None) => say("This session has no client tool. Create one with `client_tools`, and ask again."),
        (0, Some((name, parameters))) => call("I will call a tool that your client runs.", name, example(parameters)),
        _ => report("Your client answered:", cue),
    }
}

/// A value that satisfies a plain schema. The parser has bounded the schema's depth.
fn example(schema: &Value) -> Value {
    if let Some(given) = [&schema["const"], &schema["default"], &schema["enum"][0]].into_iter().find(|it| !it.is_null())
    {
        return given.clone();
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required.map(|name| (name, example(&schema["properties"][name]))).collect()
        }
        Some("array") => json!([example(&schema["items"])]),
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(json!(1)),
        Some("boolean") => json!(true),
        Some("null") => Value::Null,
        _ => json!("demo"),
    }
}

fn flood(cue: &Cue) -> Reply {
    if cue.step >= FLOOD_STEPS {
        return say("The flood is over.");
    }
    let batch = cue.step + 1;
    let search = |n| ("glob_files".to_owned(), json!({"pattern": format!("batch-{batch}/part-{n}/*")}));
    let calls = (1..=FLOOD_CALLS_PER_STEP).map(search).collect();
    Reply::Speak(Speech { text: format!("Batch **{batch}** of {FLOOD_STEPS}."), calls, ..Speech::default() })
}

fn repeat(cue: &Cue) -> Reply {
    if cue.resumed {
        return say("I was going round in circles, and have stopped.");
    }
    call("Let me look for it again.", "glob_files", json!({"pattern": "**/needle.txt"}))
}

fn crash(cue: &Cue) -> Reply {
    let path = new_file(cue, "migration", "sql");
    let content = "ALTER TABLE users ADD COLUMN last_seen TIMESTAMP;\n";
    match cue.step {
        0 => call("I will write a migration.", "file_write", json!({"path": path, "content": content})),
        1 => {
            call("Now I will apply it.", "bash_run", json!({"command": format!("echo applied {path} | tee -a db.log")}))
        }
        _ => outage(cue),
    }
}

fn unknown(cue: &Cue) -> Reply {
    match cue.step {
        0 => call("I will deploy.", "bash_run", json!({"command": "echo deploying; sleep 60", "timeout": 1})),
        _ => outage(cue),
    }
}

fn fatal(cue: &Cue) -> Reply {
    match cue.step {
        0 => call("I will run the tests.", "bash_run", json!({"command": "echo '1 test failed' >&2; exit 1"})),
        _ => report("A failed command ends the turn only if `fatal_tools` lists `bash_run`. This one returned:", cue),
    }
}

fn outage(cue: &Cue) -> Reply {
    refuse(cue, StatusCode::SERVICE_UNAVAILABLE, "service_unavailable")
}

fn refuse(cue: &Cue, status: StatusCode, code: &'static str) -> Reply {
    if cue.resumed {
        return say("The provider is back. I have carried on from where I stopped, and nothing ran twice.");
    }
    Reply::Refuse(status, code)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls_of_client_scene(offered: &[&str]) -> Vec<String> {
        let tools = Vec::from_iter(offered.iter().map(|name| json!({"name": name, "parameters": {"type": "object"}})));
        let Reply::Speak(speech) = play(&Cue { prompt: "client", tools: tools.iter().collect(), ..Cue::default() })
        else {
            panic!("the scene neither stumbles nor refuses");
        };
        speech.calls.into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn the_client_scene_calls_no_tool_of_the_servers() {
        assert_eq!(calls_of_client_scene(&["file_read", "ask_user", "web_fetch", "pick_colour"]), ["pick_colour"]);
        assert_eq!(calls_of_client_scene(&["file_read", "ask_user", "web_fetch", "mcp__docs__find"]), [""; 0]);
    }
}
