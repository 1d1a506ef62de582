//! A job's own copy of a commit.

use super::Source;
use crate::{
    campaign::{Git, git},
    model::*,
};
use std::{fs, path::Path};

/// Makes `folder` hold the commit's code and nothing else, but for what git ignores there.
pub fn check_out(source: &Source, folder: &Path) -> Outcome {
    let origin = Git::open(&source.repo)?;
    // An earlier job could write to the slot's repository, so that is made anew but for its index.
    let index = fs::read(folder.join(".git/index")).ok();
    crate::workspace::remove_now(&folder.join(".git"))?;
    let repository = git2::Repository::init_opts(folder, git2::RepositoryInitOptions::new().external_template(false))?;
    let shared = origin.repository.commondir();
    let mut config = repository.config()?;
    config.set_bool("core.sparseCheckout", true)?;
    config.set_str("core.hooksPath", "/dev/null")?;
    config.set_str("lfs.storage", &shared.join("lfs").to_string_lossy())?;
    let url = origin.repository.config()?.get_string("remote.origin.url");
    config.set_str("remote.origin.url", &url.unwrap_or(source.repo.to_string_lossy().into()))?;
    let files = [
        ("objects/info/alternates", Some(shared.join("objects").as_os_str().as_encoded_bytes().to_vec())),
        // The campaign's files are no part of the code, so no result may depend on them.
        ("info/sparse-checkout", Some(format!("/*\n!/{}\n", git::FOLDER).into())),
        ("shallow", fs::read(shared.join("shallow")).ok()),
        ("index", index),
    ];
    for (path, content) in
        files.into_iter().filter_map(|(path, content)| Some((folder.join(".git").join(path), content?)))
    {
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, content))
            .during("The checkout could not be made")?;
    }
    git::run(folder, &["checkout", "--quiet", "--force", "--detach", &source.commit], None)?;
    git::run(folder, &["clean", "--quiet", "-ffd"], None)?;
    if folder.join(".gitmodules").exists() {
        git::run(folder, &["submodule", "--quiet", "deinit", "--all", "--force"], None)?;
        git::run(folder, &["submodule", "--quiet", "update", "--init", "--recursive", "--force"], None)?;
    }
    Ok(())
}
