//! Socket Mode. Each event is handed over, to be stored, before it is acknowledged.

use super::{Incoming, Params, Slack, Urgency, events, string};
use crate::{model::*, net};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream,
    tungstenite::{Message, protocol::WebSocketConfig},
};

/// A quiet socket is pinged after the first, and given up after the second more.
const QUIET: Duration = Duration::from_secs(10);
const PONG: Duration = Duration::from_secs(5);

type Socket = WebSocketStream<MaybeTlsStream<tokio::net::TcpStream>>;

pub struct Listener<'a> {
    slack: &'a Slack,
    socket: Socket,
}

impl<'a> Listener<'a> {
    pub async fn connect(slack: &'a Slack) -> Outcome<Self> {
        let opened = slack.call("apps.connections.open", Params::Json(&json!({})), Urgency::Prompt).await?;
        let url = url::Url::parse(&string(&opened["url"])).ok().filter(net::is_private_channel);
        let url = url.ok_or_else(|| Failure::Refused("Slack gave a socket address that is not encrypted.".into()))?;
        let config = WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(Some(8 << 20));
        let connected =
            timeout(net::TIMEOUT, tokio_tungstenite::connect_async_with_config(url.as_str(), Some(config), true)).await;
        let (socket, _) = connected.during("Slack's socket did not open")?.during("Slack's socket did not open")?;
        Ok(Self { slack, socket })
    }

    /// Runs until the connection is lost. `store` gets `None` as a sign of life.
    pub async fn listen(mut self, mut store: impl FnMut(Option<Incoming>) -> Outcome) -> Failure {
        let mut is_first = true;
        loop {
            let frame = match self.next(&mut store, None).await {
                Ok(frame) => frame,
                Err(failure) => return failure,
            };
            match frame["type"].as_str() {
                Some("hello") if is_first && frame["num_connections"].as_u64() > Some(1) => tracing::warn!(
                    "This Slack app has other connections open. If another program uses it, each gets only some of the replies and clicks."
                ),
                Some("disconnect") if frame["reason"] == "link_disabled" => {
                    return Failure::Refused(
                        "Socket Mode was turned off for the Slack app. Turn it on in the app's settings.".into(),
                    );
                }
                Some("disconnect") => {
                    is_first = false;
                    let mut old = match Self::connect(self.slack).await {
                        Ok(new) => std::mem::replace(&mut self, new),
                        Err(failure) => return failure,
                    };
                    // Whatever was sent to the old socket meanwhile is waiting in it.
                    let until = Instant::now() + Duration::from_millis(200);
                    while old.next(&mut store, Some(until)).await.is_ok() {}
                    let _closed = timeout(Duration::from_millis(200), old.socket.close(None)).await;
                }
                _ => {}
            }
        }
    }

    /// The next frame, stored and acknowledged if it is an event.
    async fn next(
        &mut self,
        store: &mut impl FnMut(Option<Incoming>) -> Outcome,
        until: Option<Instant>,
    ) -> Outcome<Value> {
        const LOST: &str = "Slack's socket was lost";
        let received = match timeout_at(until.unwrap_or(Instant::now() + QUIET), self.socket.next()).await {
            Err(_) if until.is_none() => {
                self.send(Message::Ping(Default::default())).await?;
                timeout(PONG, self.socket.next()).await.during("Slack's socket went silent")?
            }
            received => received.during(LOST)?,
        };
        let frame: Value = match received.transpose().during(LOST)? {
            Some(Message::Text(text)) => serde_json::from_str(&text).unwrap_or_default(),
            Some(Message::Close(_)) | None => return Err(Failure::Passing("Slack closed the socket.".into())),
            Some(_) => Value::Null,
        };
        store(events::decode(&frame, &self.slack.channel, &self.slack.me.user, crate::clock::now()))?;
        if let Some(envelope) = frame["envelope_id"].as_str() {
            self.send(Message::text(json!({"envelope_id": envelope}).to_string())).await?;
        }
        Ok(frame)
    }

    async fn send(&mut self, message: Message) -> Outcome {
        timeout(PONG, self.socket.send(message))
            .await
            .during("Slack's socket is stuck")?
            .during("Slack's socket was lost")
    }
}
