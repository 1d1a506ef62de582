//! Removes a workspace without losing anything that an agent did in it.

use super::{
    Hook, Mirror, Sandbox, Workspace,
    export::{BUNDLE, MAX_BUNDLE, REF},
};
use crate::model::*;
use std::path::Path;

/// Bundles one commit that has the files as they are, and every unpushed commit as an ancestor.
/// It fails on whatever a bundle cannot hold.
const SAVE: &str = r#"
set -e
test -e .git/HEAD
pushed=; git cat-file -e "$3" 2>/dev/null && pushed=$3
test -z "$(git submodule --quiet foreach --recursive 'git status --porcelain; git rev-list -1 --all --not --remotes --tags $sha1')"
dirty=$(git status --porcelain)
parents=
for tip in $( (git rev-parse HEAD; git for-each-ref --format='%(objectname)' refs/heads; git stash list --format=%H) | awk '!seen[$0]++'); do
  if test -z "$parents" -o -n "$(git rev-list -1 "$tip" --not HEAD --remotes $pushed)"; then parents="$parents -p $tip"; fi
done
if test -z "$dirty$(git rev-list -1 HEAD --not --remotes $pushed)" -a "$parents" = " -p $(git rev-parse HEAD)"; then echo nothing; exit; fi
export GIT_INDEX_FILE=.git/downbeat-index
rm -f $GIT_INDEX_FILE.lock; cp -p .git/index $GIT_INDEX_FILE; git add -A 2>/dev/null
test -z "$(git diff --cached --raw $(git merge-base HEAD origin/HEAD 2>/dev/null || echo HEAD) | grep '^:[0-9]* 160000')"
test -z "$(find .git/lfs/objects -type f 2>/dev/null)"
git update-ref "$1" "$(git commit-tree $parents -m 'Work saved by Downbeat' "$(git write-tree)")"
git bundle create -q "$2" "$1" --not --remotes
"#;

impl Workspace {
    /// Returns, in Markdown, how to get back what had not been pushed.
    pub async fn retire(&self, key: &str, pushed: Option<&str>) -> Outcome<Option<String>> {
        let is_empty = self
            .sh("Looking at the workspace", r#"test ! -e "$1" || { ls -A "$1" || echo unreadable; } | head -n 1"#)
            .await?
            .is_empty();
        let name = format!("{}-{}", super::folder_name(key), jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        let saved = match self.is_ready().await? && !is_empty {
            true => self.save(&name, pushed).await,
            false => Ok(None),
        };
        if let Err(failure) = self.hook(Hook::BeforeRemove).await {
            tracing::warn!("{failure}");
        }
        self.family.end().await;
        let saved = match saved {
            Ok(saved) => saved,
            // A host that has stopped answering is asked again, as its volume must not go.
            Err(failure) if self.host.trouble().await.is_some() => return Err(Failure::Passing(failure.to_string())),
            Err(failure) => {
                tracing::info!("The work could not be bundled, so the whole folder is kept: {failure}");
                Some(self.keep(&name).await?)
            }
        };
        self.host.remove(&self.path).await?;
        self.host.remove(&self.unfinished_marker()).await?;
        let kept = self.sh("Looking at the host", r#"ls -d "${1%/*}"/.kept-* 2>/dev/null; true"#).await?;
        self.close().await;
        if kept.is_empty() { self.host.discard().await.map(|()| saved) } else { Ok(saved) }
    }

    async fn save(&self, name: &str, pushed: Option<&str>) -> Outcome<Option<String>> {
        let mut sandbox = Sandbox::start(self).await?;
        let printed = sandbox.script("Saving the work", SAVE, &[REF, BUNDLE, pushed.unwrap_or("none")]).await;
        sandbox.close().await;
        if printed?.trim() == "nothing" {
            return Ok(None);
        }
        let (source, saved) = match &self.site.mirror {
            Some((mirror, _)) => {
                mirror.fetch().await?;
                self.import(mirror, &Mirror::saved_ref(name)).await?;
                (mirror.path.clone(), Mirror::saved_ref(name))
            }
            None => {
                let file = self.site.folders.saved().join(format!("{name}.bundle"));
                self.get_to(Path::new(BUNDLE), MAX_BUNDLE, &file).await?;
                (file, REF.into())
            }
        };
        let source = shlex::try_quote(&source.to_string_lossy()).unwrap_or_default().into_owned();
        Ok(Some(format!(
            "Unpushed work is saved. To get it back, in a clone on Downbeat's machine: `git fetch {source} {saved}:saved/{name}`"
        )))
    }

    /// Moves the folder out of the way. Across file systems that is beside where it was.
    async fn keep(&self, name: &str) -> Outcome<String> {
        let (saved, beside) = (self.site.folders.saved().join(name), self.path.with_file_name(format!(".kept-{name}")));
        let kept = if self.host.name.is_none() && std::fs::rename(&self.path, &saved).is_ok() { saved } else { beside };
        // Its retention counts from now.
        let (script, [from, to]) =
            (r#"{ test -e "$2" || mv "$1" "$2"; } && touch "$2""#, [&self.path, &kept].map(|it| it.to_string_lossy()));
        let moved = self.host.sh("Moving the workspace aside", script, &[&from, &to]).await;
        moved.map_err(|failure| Failure::Passing(failure.to_string()))?;
        let host = self.host.name.as_ref().map_or(String::new(), |name| format!(" on {name}"));
        Ok(format!("The workspace may hold unpushed work, so it is kept whole at `{to}`{host}."))
    }
}
