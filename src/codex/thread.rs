//! Threads, turns, and answers to Codex's requests.

use super::{Codex, START_TIMEOUT, profile};
use crate::model::*;
use base64::prelude::*;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct ThreadOptions<'a> {
    pub folder: &'a Path,
    pub approval_policy: &'a Value,
    /// The user's explicit choice of no sandbox at all.
    pub full_access: bool,
    /// Variables that Codex needs but its commands must not see.
    pub hidden: &'a [String],
    pub model: Model,
    pub instructions: String,
    pub tools: Vec<Value>,
    /// Leaves no trace in the user's history.
    pub ephemeral: bool,
}

/// What is not set is as the user's own Codex settings have it.
#[derive(Debug, Default, PartialEq)]
pub struct Model {
    pub name: Option<String>,
    pub provider: Option<String>,
    pub effort: Option<String>,
}

/// One message to the model.
pub struct Input {
    pub id: String,
    pub text: String,
    pub images: Vec<PathBuf>,
}

impl Codex {
    /// Resumes `saved` if it can, and else starts a thread. Returns the thread's id.
    pub async fn open_thread(&mut self, options: ThreadOptions<'_>, saved: Option<&str>) -> Outcome<String> {
        // A list given here replaces the user's own, so theirs is read and kept.
        let own = self.call("config/read", json!({})).await?;
        let mut hidden = own["config"]["shell_environment_policy"]["exclude"].as_array().cloned().unwrap_or_default();
        hidden.extend(options.hidden.iter().map(|name| json!(name)));
        let mut params = json!({
            "cwd": options.folder.to_string_lossy(),
            "approvalPolicy": options.approval_policy,
            "approvalsReviewer": "user",
            "developerInstructions": Some(options.instructions).filter(|text| !text.is_empty()),
            "config": {"tools.update_plan.enabled": true, "shell_environment_policy.exclude": hidden},
        });
        (params["model"], params["modelProvider"]) = (json!(options.model.name), json!(options.model.provider));
        if let Some(effort) = options.model.effort {
            params["config"]["model_reasoning_effort"] = effort.into();
        }
        let has_full_access = options.full_access || !self.reach.has_sandbox;
        if has_full_access {
            params["sandbox"] = "danger-full-access".into();
        }
        let mut opened = None;
        if let Some(saved) = saved {
            self.thread = saved.into();
            let mut params = params.clone();
            (params["threadId"], params["excludeTurns"]) = (saved.into(), true.into());
            opened = match self.call_within("thread/resume", params, START_TIMEOUT).await {
                Err(Failure::Refused(why)) if !why.contains("active writer") => {
                    tracing::warn!("{why}");
                    None
                }
                resumed => Some(resumed?),
            };
        }
        (params["dynamicTools"], params["ephemeral"]) = (options.tools.into(), options.ephemeral.into());
        let opened = match opened {
            Some(opened) => opened,
            None => self.call_within("thread/start", params, START_TIMEOUT).await?,
        };
        if !has_full_access && opened["activePermissionProfile"]["id"] != profile::AGENT {
            return Err(Failure::Refused(
                "Codex did not apply Downbeat's sandbox profile. Upgrade Codex, and take any sandbox flag out of `codex.command`.".into(),
            ));
        }
        self.thread = opened["thread"]["id"].as_str().unwrap_or_default().into();
        Ok(self.thread.clone())
    }

    fn turn_params(&self, input: &Input) -> Value {
        let image = |path: &PathBuf| match self.reach.is_remote {
            false => Some(json!({"type": "localImage", "path": path.to_string_lossy()})),
            true => {
                let (kind, content) = (mime_guess::from_path(path).first()?, std::fs::read(path).ok()?);
                Some(json!({"type": "image", "url": format!("data:{kind};base64,{}", BASE64_STANDARD.encode(content))}))
            }
        };
        let images = input.images.iter().filter_map(image);
        let parts: Vec<Value> = [json!({"type": "text", "text": input.text})].into_iter().chain(images).collect();
        json!({"threadId": self.thread, "input": parts, "clientUserMessageId": input.id})
    }

    /// Returns the turn's id.
    pub async fn start_turn(&mut self, input: &Input) -> Outcome<String> {
        let started = self.call("turn/start", self.turn_params(input)).await?;
        Ok(started["turn"]["id"].as_str().unwrap_or_default().into())
    }

    /// Queues a message in the turn. Only an [`Event::Receipt`](super::Event) says that it arrived.
    pub async fn steer(&mut self, turn: &str, input: &Input) -> Outcome {
        let mut params = self.turn_params(input);
        params["expectedTurnId"] = turn.into();
        match self.call("turn/steer", params).await {
            // The turn has just ended, which an event is about to say.
            Ok(_) | Err(Failure::Refused(_)) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// `None` says that the request is not supported.
    pub async fn answer(&mut self, request: Value, result: Option<Value>) -> Outcome {
        self.write(match result {
            Some(result) => json!({"id": request, "result": result}),
            None => {
                json!({"id": request, "error": {"code": -32601, "message": "Downbeat does not support this request"}})
            }
        })
        .await
    }

    pub async fn answer_tool(&mut self, request: Value, result: Result<String, String>) -> Outcome {
        let (success, text) = (result.is_ok(), result.unwrap_or_else(|why| why));
        self.answer(request, Some(json!({"success": success, "contentItems": [{"type": "inputText", "text": text}]})))
            .await
    }

    pub async fn answer_approval(&mut self, request: Value, allowed: bool) -> Outcome {
        self.answer(request, Some(json!({"decision": if allowed { "accept" } else { "decline" }}))).await
    }

    pub async fn answer_questions(&mut self, request: Value, ids: &[String], text: &str) -> Outcome {
        let answers = Value::from_iter(ids.iter().map(|id| (id, json!({"answers": [text]}))));
        self.answer(request, Some(json!({"answers": answers}))).await
    }
}
