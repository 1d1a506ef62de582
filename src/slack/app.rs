//! The Slack app that Downbeat needs, and whether this one is it.

use super::{Params, Slack, Urgency, string};
use crate::model::*;
use serde_json::{Value, json};

pub const SCOPES: [&str; 10] = [
    "chat:write",
    "channels:history",
    "channels:read",
    "groups:history",
    "groups:read",
    "files:read",
    "files:write",
    "reactions:write",
    "users:read",
    "users:read.email",
];

/// Slack's page for a new app, with the manifest filled in.
pub fn creation_link() -> String {
    let manifest = json!({
        "display_information": {"name": "Downbeat"},
        "features": {"bot_user": {"display_name": "Downbeat"}, "app_home": {"home_tab_enabled": true}},
        "oauth_config": {"scopes": {"bot": SCOPES}},
        "settings": {
            "socket_mode_enabled": true,
            "interactivity": {"is_enabled": true},
            "event_subscriptions": {"bot_events": ["message.channels", "message.groups", "app_home_opened"]},
        },
    });
    format!(
        "https://api.slack.com/apps?new_app=1&manifest_json={}",
        String::from_iter(url::form_urlencoded::byte_serialize(manifest.to_string().as_bytes()))
    )
}

impl Slack {
    /// Refuses a bot token that lacks a scope.
    pub async fn check_scopes(&self) -> Outcome {
        let request = self.http.post(format!("{}/auth.test", self.api_url.as_str().trim_end_matches('/')));
        let answer =
            request.bearer_auth(&self.bot_token.token_value.0).send().await.during("Slack could not be reached")?;
        let Some(granted) = answer.headers().get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok()) else {
            return Ok(());
        };
        match &Vec::from_iter(SCOPES.into_iter().filter(|scope| !granted.split(',').any(|own| own.trim() == *scope)))[..]
        {
            [] => Ok(()),
            missing => Err(Failure::Refused(format!(
                "The Slack app lacks {}. Add that under OAuth & Permissions, and reinstall the app.",
                missing.join(", ")
            ))),
        }
    }

    /// Asks for a socket and does not open it, which would take events from a Downbeat that is running.
    pub async fn check_socket(&self) -> Outcome {
        Ok(self.call("apps.connections.open", Params::Json(&json!({})), Urgency::Prompt).await.map(drop)?)
    }

    /// Whether the bot may read a thread, which it needs to for replies that it missed.
    pub async fn check_threads(&self) -> Outcome {
        let newest = self.get("conversations.history", &[("channel", &self.channel), ("limit", "1")]).await?;
        let Some(ts) = newest["messages"][0]["ts"].as_str() else { return Ok(()) };
        Ok(self
            .get("conversations.replies", &[("channel", &self.channel), ("ts", ts), ("limit", "1")])
            .await
            .map(drop)?)
    }

    /// Each channel's name, and whether the bot is in it. Those that it is in come first.
    pub async fn channels(&self) -> Outcome<Vec<(String, bool)>> {
        let query = [("types", "public_channel,private_channel"), ("exclude_archived", "true"), ("limit", "1000")];
        let channel = |it: &Value| Some((format!("#{}", string(&it["name"])), it["is_member"] == true));
        let mut channels = self.list("conversations.list", &query, "channels", 5_000, channel).await?;
        channels.sort_by_key(|(name, is_member)| (!is_member, name.clone()));
        Ok(channels)
    }
}
