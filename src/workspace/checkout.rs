//! Fills a new workspace from the mirror, before any agent has been in it.

use super::{Mirror, Workspace, git};
use crate::model::*;
use std::{io::Write, path::Path};

/// How deep submodules may nest.
const MAX_DEPTH: usize = 8;

impl Workspace {
    /// Checks out `commit`, or else the branch where it was left, or else the base.
    pub async fn check_out(&self, branch: &str, commit: Option<&str>) -> Outcome {
        let Some((mirror, base)) = &self.site.mirror else { return Ok(()) };
        let start = match (commit, mirror.head_of(branch).await?) {
            (Some(commit), _) => commit.to_owned(),
            (None, Some(left_at)) => left_at,
            (None, None) => mirror.head_of(base).await?.ok_or_else(|| {
                Failure::Refused(format!(
                    "{} has no branch {base}. Push a first commit, or set `base_branch`.",
                    mirror.url
                ))
            })?,
        };
        self.clone_into(mirror, &self.path, &start, &["-B", branch], 0).await
    }

    /// The clone borrows the mirror's objects, so its cost is that of writing the files.
    async fn clone_into(&self, mirror: &Mirror, folder: &Path, commit: &str, branch: &[&str], depth: usize) -> Outcome {
        let git = async |arguments: &[&str]| git::run(&self.family, folder, arguments).await;
        git(&[
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            "--origin",
            "origin",
            &mirror.path.to_string_lossy(),
            ".",
        ])
        .await?;
        let attributes =
            mirror.git(&["grep", "-l", "filter=lfs", commit, "--", ".gitattributes", "*/.gitattributes"]).await;
        if attributes.is_ok() {
            let hint = |why| Failure::Passing(format!("The repository uses Git LFS, which must be installed. {why}"));
            mirror.remote_git(&["lfs", "fetch", "origin", commit]).await.map_err(hint)?;
            git(&["lfs", "install", "--local", "--skip-repo"]).await?;
        }
        git(&[&["-c", "checkout.workers=0", "checkout", "--quiet"], branch, &[commit]].concat()).await?;
        // These are hard links, through which an agent could change the mirror's copies.
        super::remove(&folder.join(".git/lfs/objects")).await?;
        if !folder.join(".gitmodules").is_file() {
            return Ok(());
        }
        if depth == MAX_DEPTH {
            return Err(Failure::Refused(format!(
                "Submodules nest more than {MAX_DEPTH} deep, which is Downbeat's limit."
            )));
        }
        let modules = git::local(folder, |repository| {
            let module = |it: &git2::Submodule| {
                Some((
                    it.path().to_owned(),
                    String::from_utf8_lossy(it.url_bytes()?).into_owned(),
                    it.head_id()?.to_string(),
                ))
            };
            Ok(repository.submodules()?.iter().filter_map(module).collect::<Vec<_>>())
        });
        for (path, url, commit) in modules.await? {
            let url = submodule_url(&mirror.url, &url)?;
            // The token is for the repository's own host alone.
            let host = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
            let module = mirror.all.of(&url, mirror.token.clone().filter(|_| host(&url) == host(&mirror.url))).await;
            module.fetch().await?;
            if module.git(&["cat-file", "-e", &commit]).await.is_err() {
                module.remote_git(&["fetch", "--quiet", "--no-write-fetch-head", "origin", &commit]).await?;
            }
            Box::pin(self.clone_into(&module, &folder.join(path), &commit, &["--detach"], depth + 1)).await?;
        }
        git(&["submodule", "--quiet", "init"]).await.map(drop)
    }

    /// Brings in the project's untracked files, and has git ignore them.
    pub fn copy_files(&self) -> Outcome {
        for (to, from) in &self.site.settings.copy {
            self.put(to, &std::fs::read(from).during(format!("`copy`: {} cannot be read", from.display()))?)?;
            if self.path.join(".git").is_dir() {
                let pattern: String = to
                    .to_string_lossy()
                    .chars()
                    .flat_map(|c| "*?[\\ ".contains(c).then_some('\\').into_iter().chain([c]))
                    .collect();
                let dir = self.dir()?;
                let list = dir.create_dir_all(".git/info").and_then(|()| {
                    dir.open_with(".git/info/exclude", cap_std::fs::OpenOptions::new().create(true).append(true))
                });
                list.and_then(|mut list| writeln!(list, "\n/{pattern}"))
                    .during(".git/info/exclude could not be written")?;
            }
        }
        Ok(())
    }
}

/// Resolves a relative address as git does. A local path would let a repository read this machine.
fn submodule_url(parent: &str, url: &str) -> Outcome<String> {
    let (mut base, mut rest) = (parent.trim_end_matches('/'), url.trim_start_matches("./"));
    while let Some(further) = rest.strip_prefix("../") {
        base = base.trim_end_matches('/').trim_end_matches(|c| c != '/' && c != ':');
        rest = further;
    }
    let is_remote = ["https://", "http://", "ssh://", "git://", "git@"].iter().any(|scheme| url.starts_with(scheme));
    match rest == url {
        true if is_remote => Ok(url.into()),
        true => Err(Failure::Refused(format!(
            "The submodule at {url} is not on a git server, so Downbeat will not fetch it."
        ))),
        false if base.ends_with(['/', ':']) => Ok(format!("{base}{rest}")),
        false => Ok(format!("{base}/{rest}")),
    }
}

#[cfg(test)]
mod tests {
    use super::submodule_url;

    #[test]
    fn submodule_addresses_resolve_as_in_git() {
        for (parent, url, expected) in [
            ("https://github.com/acme/web.git", "../lib.git", "https://github.com/acme/lib.git"),
            ("git@github.com:acme/web.git", "../../other/lib", "git@github.com:other/lib"),
            ("https://github.com/acme/web", "./lib", "https://github.com/acme/web/lib"),
            ("https://github.com/acme/web", "git@example.com:a/b", "git@example.com:a/b"),
        ] {
            assert_eq!(submodule_url(parent, url).unwrap(), expected);
        }
        assert!(submodule_url("https://github.com/acme/web", "/home/ana/private").is_err());
    }
}
