//! Checkouts for agents that only read.

use super::{Purpose, Site, Workspace, git};
use crate::{model::*, process};
use std::{io::Read, sync::Arc, time::Duration};

const CONSULTATION: Duration = Duration::from_secs(3600);
const MOST_DIFF: u64 = 1 << 20;

impl Workspace {
    /// An empty folder of that name, alone in a folder that goes when it is dropped.
    pub fn for_reading(site: &Arc<Site>, name: &str) -> Outcome<(Self, tempfile::TempDir)> {
        let outer = tempfile::tempdir_in(site.folders.readings()).during("data_dir could not be written to")?;
        let path = outer.path().join(super::folder_name(name));
        std::fs::create_dir(&path).during("data_dir could not be written to")?;
        Ok((Self { purpose: Purpose::Reading, ..Self::at(site, path)? }, outer))
    }

    /// What the checked-out commit changes against the base. No agent has been able to write here.
    pub async fn diff(&self) -> Outcome<String> {
        let Some((_, base)) = &self.site.mirror else { return Ok(String::new()) };
        let (file, range) = (self.path.with_file_name("change.diff"), format!("refs/remotes/origin/{base}...HEAD"));
        // The commit's own attributes could pass its code off as binary.
        let info = self.path.join(".git/info");
        std::fs::create_dir_all(&info)
            .and_then(|()| std::fs::write(info.join("attributes"), "* !diff\n"))
            .during("data_dir could not be written to")?;
        let output = format!("--output={}", file.display());
        git::run(
            &self.family,
            &self.path,
            &["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--stat", "--patch", &output, &range],
        )
        .await?;
        let mut diff = Vec::new();
        std::fs::File::open(file)
            .and_then(|file| file.take(MOST_DIFF).read_to_end(&mut diff))
            .during("The diff could not be read")?;
        Ok(String::from_utf8_lossy(&diff).into())
    }

    /// Runs the user's own reviewer. It starts beside the checkout, so that no settings file in that can steer it.
    pub async fn consult(&self, command: &str, prompt: &str) -> Outcome<String> {
        let mut shell = self.family.command("sh");
        self.lent().iter().for_each(|name| _ = shell.env_remove(name));
        shell
            .args(["-c", command])
            .env("REVIEW_CHECKOUT", &self.path)
            .current_dir(self.path.parent().unwrap_or(&self.path));
        process::run(&mut shell, prompt, CONSULTATION).await?.success(format!("The reviewer, `{command}`,"))
    }
}
