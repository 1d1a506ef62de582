//! Fills a new workspace from the mirror, before any agent has been in it.

use super::{Mirror, Workspace};
use crate::{model::*, process::Child};
use std::path::Path;

/// The clone borrows the mirror's objects, so its cost is that of writing the files. What Git LFS leaves are
/// hard links, through which an agent could change the mirror's copies.
const CLONE: &str = r#"
set -e; cd "$1"; mirror=$2 has_large_files=$3; shift 3
git clone --quiet --shared --no-checkout --origin origin "$mirror" .
$has_large_files && git lfs install --local --skip-repo
git -c checkout.workers=0 -c maintenance.auto=false checkout --quiet "$@"
rm -rf .git/lfs/objects
"#;

/// A link in the repository must not lead the file elsewhere.
const PUT: &str = r#"
part=$0; while test "$part" != .; do test ! -L "$part" || { echo "$part is a link" >&2; exit 1; }; part=$(dirname -- "$part"); done
mkdir -p -- "$(dirname -- "$0")" && cat > "$0" || exit
test ! -d .git || { mkdir -p .git/info && printf '\n/%s\n' "$1" >> .git/info/exclude; }
"#;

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

    async fn clone_into(&self, mirror: &Mirror, folder: &Path, commit: &str, branch: &[&str], depth: usize) -> Outcome {
        let copy = mirror.ship(&self.host, Some(commit)).await?;
        let attributes =
            mirror.git(&["grep", "-l", "filter=lfs", commit, "--", ".gitattributes", "*/.gitattributes"]).await;
        if attributes.is_ok() {
            let hint = |why| Failure::Passing(format!("The repository uses Git LFS, which must be installed. {why}"));
            mirror.remote_git(&["lfs", "fetch", "origin", commit]).await.map_err(hint)?;
            self.ship_large_files(mirror, &copy).await?;
        }
        let (place, copy) = (folder.to_string_lossy(), copy.to_string_lossy());
        let arguments =
            [&[&*place, &*copy, if attributes.is_ok() { "true" } else { "false" }], branch, &[commit]].concat();
        self.host.sh("Checking the repository out", CLONE, &arguments).await?;
        let modules = mirror.submodules(commit).await?;
        if modules.is_empty() {
            return Ok(());
        } else if depth == MAX_DEPTH {
            return Err(Failure::Refused(format!(
                "Submodules nest more than {MAX_DEPTH} deep, which is Downbeat's limit."
            )));
        }
        for (path, url, commit) in modules {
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
        self.host.sh("`git submodule init`", r#"cd "$1" && git submodule --quiet init"#, &[&place]).await.map(drop)
    }

    async fn ship_large_files(&self, mirror: &Mirror, copy: &Path) -> Outcome {
        if self.host.name.is_none() || !mirror.path.join("lfs/objects").exists() {
            return Ok(());
        }
        let mut packer =
            Child::spawn(self.family.command("tar").args(["-cf", "-", "lfs/objects"]).current_dir(&mirror.path))?;
        let packed =
            packer.0.stdout.take().and_then(|pipe| pipe.try_into().ok()).unwrap_or(std::process::Stdio::null());
        self.host.feed("Copying Git LFS files", copy, &["tar -xf -"], packed).await
    }

    /// Brings in the project's untracked files, and has git ignore them.
    pub async fn copy_files(&self) -> Outcome {
        for (to, from) in &self.site.settings.copy {
            let (file, to) = (
                std::fs::File::open(from).during(format!("`copy`: {} cannot be read", from.display()))?,
                to.to_string_lossy(),
            );
            let pattern: String =
                to.chars().flat_map(|c| "*?[\\ ".contains(c).then_some('\\').into_iter().chain([c])).collect();
            self.host
                .feed(&format!("Writing {to} in the workspace"), &self.path, &[PUT, &to, &pattern], file.into())
                .await?;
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
