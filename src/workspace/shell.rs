//! Command lines for a workspace, outside the sandbox.

use super::Workspace;
use crate::{
    model::*,
    process::{self, Family},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hook {
    AfterCreate,
    BeforeRun,
    AfterRun,
    BeforeRemove,
}

impl Workspace {
    /// Hooks are the user's own, and run outside the sandbox.
    pub async fn hook(&self, hook: Hook) -> Outcome {
        let hooks = &self.site.settings.workflow.hooks;
        let (name, script) = match hook {
            Hook::AfterCreate => ("after_create", &hooks.after_create),
            Hook::BeforeRun => ("before_run", &hooks.before_run),
            Hook::AfterRun => ("after_run", &hooks.after_run),
            Hook::BeforeRemove => ("before_remove", &hooks.before_remove),
        };
        let Some(script) = script else { return Ok(()) };
        let can_run = match hook {
            Hook::AfterRun => self.is_ready().await?,
            _ => self.host.real(&[self.path.join(".")]).await? != [None],
        };
        if !can_run {
            return Ok(());
        }
        // The usual ways for a repository to make git run a program.
        let guard = "export GIT_CONFIG_PARAMETERS=\"'core.hooksPath=/dev/null' 'core.fsmonitor=false'\"\n";
        let words = self.shell(true, &format!("{}{script}", if hook == Hook::AfterCreate { "" } else { guard }));
        let done = process::run(&mut self.command(&self.family, &words), "", hooks.timeout).await?;
        self.host.judge(&format!("The {name} hook"), done).map(drop)
    }

    /// A command line. A login shell's profile may export secrets again and reset the PATH, which is undone.
    pub(super) fn shell(&self, login: bool, script: &str) -> Vec<String> {
        let mut words = vec!["env".to_owned()];
        words.extend(self.own_env().map(|(name, value)| format!("{name}={value}")));
        if login {
            let secrets = self.site.secrets.withheld(&self.site.settings).collect::<Vec<_>>().join(" ");
            let script = format!("unset {secrets}; PATH=$DOWNBEAT_PATH:$PATH; cd \"$0\" || exit\n{script}");
            let path = format!("DOWNBEAT_PATH={}", self.host.variable("PATH").unwrap_or_default().display());
            words.extend([path, "bash".into(), "-lc".into(), script]);
        } else {
            words.extend(["sh", "-c", script].map(String::from));
        }
        words.into_iter().chain([self.path.to_string_lossy().into()]).collect()
    }

    /// A command line that gets no lent secret.
    pub(super) fn shell_without_lent(&self, script: &str) -> Vec<String> {
        let unset = self.lent().into_iter().flat_map(|name| ["-u".into(), name]);
        ["env".into()].into_iter().chain(unset).chain(self.shell(false, script)).collect()
    }

    pub(super) fn command(&self, family: &Family, words: &[String]) -> tokio::process::Command {
        self.host.command(family, &self.path, &Vec::from_iter(words.iter().map(String::as_str)))
    }
}
