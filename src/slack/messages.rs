//! Posting and editing messages.

use super::{CLOCK_SLACK, Params, Slack, Urgency, blocks::Message, string};
use crate::model::*;
use jiff::Timestamp;
use serde_json::{Value, json};

/// Marks Downbeat's messages, so that one can be found again by its key.
const EVENT_TYPE: &str = "downbeat_message";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place<'a> {
    Channel,
    Thread(&'a str),
    /// In a thread, and also sent to the channel.
    Broadcast(&'a str),
}

impl<'a> Place<'a> {
    fn thread(self) -> Option<&'a str> {
        match self {
            Self::Channel => None,
            Self::Thread(ts) | Self::Broadcast(ts) => Some(ts),
        }
    }
}

pub struct Post<'a> {
    pub place: Place<'a>,
    pub key: &'a str,
    /// Set if an earlier try, made after this time, may have worked.
    pub doubt_since: Option<Timestamp>,
    pub urgency: Urgency,
}

pub(super) fn key_of(message: &Value) -> Option<&str> {
    let metadata = &message["metadata"];
    metadata["event_payload"]["key"].as_str().filter(|_| metadata["event_type"] == EVENT_TYPE)
}

impl Slack {
    /// Returns the message's `ts`.
    pub async fn post(&self, message: &Message, post: Post<'_>) -> Outcome<String> {
        if let Some(since) = post.doubt_since {
            let ts_of = |message: &Value| (key_of(message) == Some(post.key)).then(|| string(&message["ts"]));
            if let Some(ts) = self.read(post.place.thread(), since - CLOCK_SLACK, 1, ts_of).await?.into_iter().next() {
                return Ok(ts);
            }
        }
        let mut fields = json!({
            "metadata": {"event_type": EVENT_TYPE, "event_payload": {"key": post.key}},
            "unfurl_links": false,
            "unfurl_media": false,
        });
        if let Some(thread) = post.place.thread() {
            fields["thread_ts"] = thread.into();
            fields["reply_broadcast"] = matches!(post.place, Place::Broadcast(_)).into();
        }
        Ok(string(&self.send("chat.postMessage", message, fields, post.urgency).await?["ts"]))
    }

    /// Returns whether the message is still there.
    pub async fn update(&self, ts: &str, message: &Message, urgency: Urgency) -> Outcome<bool> {
        match self.send("chat.update", message, json!({"ts": ts}), urgency).await {
            Err(error) if error.code == "message_not_found" => Ok(false),
            updated => Ok(updated.map(|_| true)?),
        }
    }

    pub async fn whisper(&self, user: &str, thread: Option<&str>, message: &Message) -> Outcome {
        let fields = Value::from_iter([("user", user)].into_iter().chain(thread.map(|thread| ("thread_ts", thread))));
        Ok(self.send("chat.postEphemeral", message, fields, Urgency::Prompt).await.map(drop)?)
    }

    /// Says it in plain text if Slack will not take the blocks.
    async fn send(
        &self,
        method: &'static str,
        message: &Message,
        mut fields: Value,
        urgency: Urgency,
    ) -> Result<Value, super::Error> {
        fields["channel"] = self.channel.as_str().into();
        fields["text"] = message.text.as_str().into();
        fields["blocks"] = message.blocks.as_slice().into();
        match self.call(method, Params::Json(&fields), urgency).await {
            Err(error) if error.code.contains("blocks") => {
                tracing::warn!("{}; sending plain text instead", error.failure);
                fields["blocks"] = json!([]);
                self.call(method, Params::Json(&fields), urgency).await
            }
            sent => sent,
        }
    }

    pub async fn react(&self, ts: &str, name: &str, on: bool) -> Outcome {
        let fields = json!({"channel": self.channel, "timestamp": ts, "name": name});
        match self
            .call(if on { "reactions.add" } else { "reactions.remove" }, Params::Json(&fields), Urgency::Prompt)
            .await
        {
            Err(error) if ["already_reacted", "no_reaction", "message_not_found"].contains(&error.code.as_str()) => {
                Ok(())
            }
            reacted => Ok(reacted.map(drop)?),
        }
    }

    pub async fn publish_home(&self, user: &str, message: &Message) -> Outcome {
        let fields = json!({"user_id": user, "view": {"type": "home", "blocks": message.blocks}});
        Ok(self.call("views.publish", Params::Json(&fields), Urgency::Prompt).await.map(drop)?)
    }

    /// When a new message, or an edit, of this urgency could go out.
    pub fn free_at(&self, is_edit: bool, urgency: Urgency) -> tokio::time::Instant {
        self.pace.free_at(if is_edit { "chat.update" } else { "chat.postMessage" }, urgency)
    }
}
