//! All that the supervisor does with workspaces and processes, so that a simulation can do without them.

use super::{
    hub::{Hub, Project},
    run,
};
use crate::{
    codex::ThreadOptions,
    model::*,
    settings::Access,
    workspace::{Mirror, Sandbox, Site, Workspace},
};
use async_trait::async_trait;
use std::sync::Arc;

#[async_trait(?Send)]
pub(super) trait Workshop: Send + Sync {
    /// Starts Codex once as a run would, so that a missing program or sandbox shows now.
    async fn rehearse(&self, site: &Arc<Site>) -> Outcome;
    /// Keeps an agent at work for as long as the task wants one.
    async fn attend(&self, hub: &Hub, project: &Project, task: &Task) -> Outcome<Option<RunFailure>>;
    /// Runs `command` on a clean checkout of `commit`. Dropping this calls it off.
    async fn prove(
        &self,
        hub: &Hub,
        project: &Project,
        task: &Task,
        commit: &str,
        name: &str,
        command: &str,
    ) -> Outcome<JobEnd>;
    async fn push(&self, mirror: &Mirror, task: &Task, commit: &str, branch: &str) -> Outcome;
    /// Removes the workspace, and returns how to get back what had not been pushed.
    async fn retire(&self, site: &Arc<Site>, task: &Task) -> Outcome<Option<String>>;
}

pub(super) struct ThisMachine;

fn pushed(task: &Task) -> Option<&str> {
    task.work.pushed.as_ref().map(|(commit, _)| commit.as_str())
}

#[async_trait(?Send)]
impl Workshop for ThisMachine {
    async fn rehearse(&self, site: &Arc<Site>) -> Outcome {
        rehearse(site).await.map(drop)
    }

    async fn attend(&self, hub: &Hub, project: &Project, task: &Task) -> Outcome<Option<RunFailure>> {
        run::attend(hub, project, task).await
    }

    async fn prove(
        &self,
        hub: &Hub,
        project: &Project,
        task: &Task,
        commit: &str,
        name: &str,
        command: &str,
    ) -> Outcome<JobEnd> {
        super::outbox::prove(hub, project, task, commit, name, command).await
    }

    async fn push(&self, mirror: &Mirror, task: &Task, commit: &str, branch: &str) -> Outcome {
        mirror.push(commit, branch, pushed(task)).await
    }

    async fn retire(&self, site: &Arc<Site>, task: &Task) -> Outcome<Option<String>> {
        Workspace::of(site, task)?.retire(&task.issue.key, pushed(task)).await
    }
}

/// Returns Codex's version, and whether it is signed in.
pub async fn rehearse(site: &Arc<Site>) -> Outcome<(Option<String>, bool)> {
    let (workspace, _folder) = Workspace::scratch(site)?;
    let codex = &site.settings.workflow.codex;
    let mut sandbox = Sandbox::start(&workspace).await?;
    let full_access = codex.access == Access::Full;
    if !full_access {
        sandbox.build("true").await?.success("Codex's sandbox does not work on this machine: a test command")?;
    }
    let options = ThreadOptions {
        folder: &workspace.path,
        approval_policy: &codex.approval_policy,
        full_access,
        hidden: &[],
        model: Default::default(),
        instructions: String::new(),
        tools: Vec::new(),
        ephemeral: true,
    };
    sandbox.codex.open_thread(options, None).await?;
    Ok((sandbox.codex.version.clone(), sandbox.codex.is_signed_in().await?))
}
