//! `downbeat in-pod`, which is to a pod what `ssh` is to a host.

use super::kubernetes::client;
use crate::model::*;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::AttachParams};
use tokio::io::{AsyncWriteExt, copy};

/// Joins a script in the pod to this process's streams. Returns its exit code.
pub async fn run_in_pod(namespace: &str, pod: &str, script: &str) -> Outcome<u8> {
    let streams = AttachParams::default().container("agent").stdin(true).stdout(true).stderr(true);
    let streams = streams.max_stdin_buf_size(64 << 10).max_stdout_buf_size(64 << 10);
    let pods = Api::<Pod>::namespaced(client().await?, namespace);
    let mut process = pods.exec(pod, ["sh", "-c", script], &streams).await.during("The pod cannot be entered")?;
    let (Some(mut input), Some(mut output), Some(mut errors), Some(status)) =
        (process.stdin(), process.stdout(), process.stderr(), process.take_status())
    else {
        return Err(Failure::Passing("The pod gave no streams.".into()));
    };
    tokio::spawn(async move {
        let _may_not_read_it = copy(&mut tokio::io::stdin(), &mut input).await;
        input.shutdown().await
    });
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    let (copied, _, status) = tokio::join!(copy(&mut output, &mut stdout), copy(&mut errors, &mut stderr), status);
    copied.during("The pod's output was cut off")?;
    let status = status.ok_or_else(|| Failure::Passing("The connection to the pod was dropped.".into()))?;
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let code =
        causes.into_iter().find(|it| it.reason.as_deref() == Some("ExitCode")).and_then(|it| it.message?.parse().ok());
    match status.status.as_deref() {
        Some("Success") => Ok(0),
        _ => code.ok_or_else(|| Failure::Passing(status.message.unwrap_or_default())),
    }
}
