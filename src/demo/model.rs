//! A scripted model, behind the Responses API that Codex calls.

use super::{items, string, world::Shared};
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

/// One answer of the model.
#[derive(Debug, Clone)]
pub enum Step {
    Call(&'static str, Value),
    /// Submits with this title, and answers each finding as fixed or as disputed.
    Submit {
        title: String,
        summary: String,
        fixed: bool,
        /// Further arguments.
        more: Value,
    },
    /// Ends the turn.
    Say(String),
    /// Fails with this HTTP status.
    Fail(u16),
    /// Says that the usage limit is reached until this many seconds from now.
    UsageLimit(i64),
    Think(Duration),
}

impl Step {
    pub fn run(command: &str) -> Self {
        Self::Call("exec_command", json!({"cmd": command, "login": false, "yield_time_ms": 30_000}))
    }

    pub fn submit(title: &str) -> Self {
        Self::submit_with(title, json!({}))
    }

    pub fn submit_with(title: &str, more: Value) -> Self {
        Self::Submit { title: title.into(), summary: format!("{title}, with a test."), fixed: true, more }
    }

    /// A reviewer's last message, with that blocking finding or none.
    pub fn review(objection: Option<&str>) -> Self {
        let table = "## Findings\n\n| ID | Blocking | Kind | Finding |\n|---|---|---|---|";
        Self::Say(objection.map_or("Verdict: APPROVE".into(), |text| {
            format!("Verdict: CHANGES\n\n{table}\n| C1 | yes | defect | {text} |")
        }))
    }

    pub fn say(text: &str) -> Self {
        Self::Say(text.into())
    }
}

#[derive(Default)]
pub struct Model {
    /// By issue. A request with nothing to answer it waits, as if the model were thinking.
    pub scripts: BTreeMap<String, VecDeque<Step>>,
    /// By issue, oldest first. Each has its `thread` added.
    pub requests: BTreeMap<String, Vec<Value>>,
    /// Writes more script when an issue's has run out, from its identifier and the request.
    pub improvise: Option<fn(&str, &Value) -> Vec<Step>>,
    /// Counts answers, to give each its own id.
    answers: u64,
}

/// What people, Downbeat and the tools have said in a request, oldest first.
pub(super) fn inputs(request: &Value) -> Vec<String> {
    let texts = |parts: &Value| {
        parts.as_str().map_or_else(|| items(parts).map(|part| string(&part["text"])).collect(), String::from)
    };
    let inputs =
        items(&request["input"]).filter(|item| item["role"] == "user" || item["type"] == "function_call_output");
    inputs.map(|item| texts(item.get("output").unwrap_or(&item["content"]))).collect()
}

impl Model {
    pub fn will(&mut self, key: &str, steps: impl IntoIterator<Item = Step>) {
        self.scripts.entry(key.into()).or_default().extend(steps);
    }

    /// All that the agent had been told by its latest request.
    pub fn heard(&self, key: &str) -> String {
        self.requests.get(key).and_then(|all| all.last()).map(inputs).unwrap_or_default().join("\n")
    }

    fn next(&mut self, key: &str, request: &Value) -> Option<(Step, u64)> {
        let script = self.scripts.entry(key.into()).or_default();
        if let Some(improvise) = self.improvise.filter(|_| script.is_empty()) {
            script.extend(improvise(key, request));
        }
        self.answers += 1;
        Some((script.pop_front()?, self.answers))
    }
}

pub(super) fn routes() -> Router<Shared> {
    Router::new().route("/model/v1/responses", post(respond))
}

async fn respond(State(shared): State<Shared>, headers: HeaderMap, Json(mut request): Json<Value>) -> Response {
    // The workspace is named after its issue.
    let heard = inputs(&request).join("\n");
    let key = heard.split("</cwd>").next().and_then(|before| before.rsplit('/').next()).unwrap_or_default();
    request["thread"] = json!(headers.get("thread-id").and_then(|id| id.to_str().ok()));
    shared.change(|services| services.model.requests.entry(key.into()).or_default().push(request.clone()));
    loop {
        let (step, id) = shared.until(|services| services.model.next(key, &request)).await;
        let call = |name: &str, arguments: Value| json!({"type": "function_call", "call_id": format!("c{id}"), "name": name, "arguments": arguments.to_string()});
        let item = match step {
            Step::Think(time) => {
                tokio::time::sleep(time).await;
                continue;
            }
            Step::Fail(status) => {
                return (
                    StatusCode::from_u16(status).unwrap_or_default(),
                    Json(json!({"error": {"message": "The model broke."}})),
                )
                    .into_response();
            }
            Step::UsageLimit(seconds) => {
                let reset = jiff::Timestamp::now().as_second() + seconds;
                let limits = [
                    ("x-codex-primary-used-percent", "100".into()),
                    ("x-codex-primary-window-minutes", "300".into()),
                    ("x-codex-primary-reset-at", reset.to_string()),
                ];
                return (
                    StatusCode::TOO_MANY_REQUESTS,
                    limits,
                    Json(json!({"error": {"type": "usage_limit_reached", "resets_at": reset}})),
                )
                    .into_response();
            }
            Step::Call(name, arguments) => call(name, arguments),
            Step::Submit { title, summary, fixed, mut more } => {
                let reply = if fixed { "Fixed, with a test." } else { "This is intended, so I left it." };
                let labels =
                    heard.lines().filter_map(|line| line.strip_prefix("## ")?.split_once(':')).map(|(label, _)| label);
                let answers: Vec<Value> =
                    labels.map(|label| json!({"finding": label, "fixed": fixed, "reply": reply})).collect();
                (more["title"], more["body"], more["summary"]) = (title.into(), summary.clone().into(), summary.into());
                more["answers"] = answers.into();
                call("submit", more)
            }
            Step::Say(text) => {
                json!({"type": "message", "role": "assistant", "id": format!("m{id}"), "content": [{"type": "output_text", "text": text}]})
            }
        };
        let usage = json!({"input_tokens": 9_000, "output_tokens": 1_000, "total_tokens": 10_000});
        let events = [
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": format!("r{id}"), "usage": usage}}),
        ];
        return ([("content-type", "text/event-stream")], events.map(|event| format!("data: {event}\n\n")).concat())
            .into_response();
    }
}
