//! One run: a workspace and a Codex process, from getting a slot to giving it back.

mod session;
mod tools;

use super::{
    contained,
    hub::{Hub, Project},
    patiently,
    tracker::refresh,
};
use crate::{
    codex::ThreadOptions,
    model::*,
    settings::{Access, Briefing},
    workspace::{Hook, Sandbox, Workspace},
};
use session::Session;
use std::{path::Path, sync::Arc};
use tracing::Instrument;

pub(super) async fn run(hub: Arc<Hub>, project: Arc<Project>, id: TaskId) {
    let Ok((task, _)) = hub.task(&id) else { return };
    let span = tracing::info_span!("run", project = task.project, issue = task.issue.key, issue_id = id.at_source());
    let attend = hub.workshop.attend(&hub, &project, &task);
    let failure = contained(attend).instrument(span.clone()).await.unwrap_or_else(|failure| Some(failure.into()));
    span.in_scope(|| failure.iter().for_each(|failure| tracing::warn!("The run failed: {failure:?}")));
    // Until this is stored the task keeps its slot, so it is worth insisting on.
    let ended = patiently(|| async { hub.tell(&id, Event::Agent(AgentEvent::Ended(failure.clone()))) });
    let _stored_or_stopping = tokio::select! { biased; ended = ended => ended, () = hub.stop.cancelled() => Ok(()) };
}

pub(super) async fn attend(hub: &Hub, project: &Project, task: &Task) -> Outcome<Option<RunFailure>> {
    let workspace = Workspace::of(&project.site, task)?;
    let mut sandbox = None;
    let ending = tokio::select! {
        ending = attempt(hub, project, task.id(), &workspace, &mut sandbox) => ending,
        () = stop_wanted(hub, task) => Ok(None),
    };
    if let Some(sandbox) = sandbox {
        sandbox.close().await;
    }
    if workspace.is_ready() {
        workspace.hook(Hook::AfterRun).await.unwrap_or_else(|failure| tracing::warn!("{failure}"));
    }
    workspace.close().await;
    ending
}

pub(super) async fn stop_wanted(hub: &Hub, task: &Task) {
    let mut changes = hub.store.watch_project(&task.project);
    let is_wanted = || hub.task(task.id()).is_ok_and(|(task, _)| task.run.as_ref().is_none_or(|run| run.stopping));
    while !is_wanted() && hub.stop.run_until_cancelled(changes.changed()).await.is_some() {}
}

/// Leaves the sandbox in `slot`, so that it is closed in good order however this ends.
async fn attempt(
    hub: &Hub,
    project: &Project,
    id: &TaskId,
    workspace: &Workspace,
    slot: &mut Option<Sandbox>,
) -> Outcome<Option<RunFailure>> {
    let tell = |event| hub.tell(id, Event::Agent(event));
    let settings = project.settings();
    let Some((branch, comments)) = launch(hub, project, id, &workspace.path).await? else { return Ok(None) };
    if let Some((mirror, _)) = &project.site.mirror
        && let Err(failure) = mirror.fetch().await
    {
        return Ok(Some(RunFailure::Setback(failure.to_string())));
    }
    let sandbox = slot.insert(workspace.open(&branch).await?);
    if !sandbox.codex.is_signed_in().await? {
        return Ok(Some(RunFailure::Account { kind: OutageKind::SignedOut, until: None }));
    }
    tell(AgentEvent::Prepared { mark: sandbox.snapshot(project.base_branch()).await?.mark })?;

    let (task, _) = hub.task(id)?;
    let saved = task.work.thread.as_ref().map(|thread| thread.id.as_str());
    let codex = &settings.workflow.codex;
    let options = ThreadOptions {
        folder: &workspace.path,
        approval_policy: &codex.approval_policy,
        full_access: codex.access == Access::Full,
        hidden: &sandbox.hidden,
        instructions: workspace.agent_instructions(),
        tools: tools::declared(project),
        ephemeral: false,
    };
    let thread = sandbox.codex.open_thread(options, saved).await?;
    let is_resumed = saved == Some(&thread);
    tracing::info!(session_id = thread, "The agent {}", if is_resumed { "goes on" } else { "starts" });
    // Symphony's prompts branch on the state and the attempt, so each run gets one anew.
    let prompt = (!is_resumed || !settings.rules.is_managed())
        .then(|| prompt(project, &task, comments, branch.clone()))
        .transpose()?;
    let began = (!is_resumed).then(|| AgentEvent::ThreadBegan { id: thread, replaces: saved.is_some() });
    let mut session = Session::new(hub, project, workspace, sandbox, &task, branch, began);
    session.converse(prompt).await
}

/// Reads the issue once more. Returns its branch and comments, if it still wants an agent.
pub(super) async fn launch(
    hub: &Hub,
    project: &Project,
    id: &TaskId,
    workspace: &Path,
) -> Outcome<Option<(String, Vec<Comment>)>> {
    let linear = &project.tracker.linear;
    // An outage of Linear is not the issue's failure, so it is waited out.
    let (_, comments) =
        patiently(|| async { tokio::try_join!(refresh(hub, linear, std::slice::from_ref(id)), linear.comments(id)) })
            .await?;
    read_attached_pull(hub, project, id).await?;
    let (may_go_on, branch) = hub.look(id, |view| (view.may_go_on(), view.branch()))?;
    if !may_go_on {
        return Ok(None);
    }
    hub.tell(id, Event::Agent(AgentEvent::Launched { workspace: workspace.into(), branch: branch.clone() }))?;
    Ok(Some((branch, comments)))
}

/// A pull request that is attached already decides which branch the work goes to.
async fn read_attached_pull(hub: &Hub, project: &Project, id: &TaskId) -> Outcome {
    let Some(forge) = &project.forge else { return Ok(()) };
    loop {
        hub.decide(id, project.rules(), crate::store::Along::Nothing, |step| step.reconcile())?;
        let Some(unread) = hub.task(id)?.0.review.clone().filter(|review| !review.seen_open) else { return Ok(()) };
        let pull = patiently(|| forge.github.pull(&unread.link, None)).await?;
        hub.tell(id, pull.map_or(Event::PullGone(unread.link), |pull| Event::Pull(Box::new(pull))))?;
    }
}

fn prompt(project: &Project, task: &Task, mut comments: Vec<Comment>, branch: String) -> Outcome<String> {
    let settings = project.settings();
    // Those follow as messages of their own.
    comments.retain(|comment| !task.notes.iter().any(|note| note.id == comment.id));
    let briefing = Briefing {
        comments,
        branch,
        base_branch: project.base_branch().into(),
        checks: settings.checks.values().cloned().collect(),
    };
    let mut prompt = settings.workflow.render(task, &briefing)?;
    prompt.extend(
        settings
            .instructions
            .iter()
            .map(|text| format!("\n\n# Instructions from the project's owner\n\n{}", text.trim())),
    );
    if let listed @ [_, ..] = &settings.rules.unsandboxed[..] {
        prompt += &format!(
            "\n\nThese commands are allowed outside the sandbox: `{}`. Ask for escalated permissions and run each by itself, with no pipe or redirection.",
            listed.join("`, `")
        );
    }
    Ok(prompt)
}
