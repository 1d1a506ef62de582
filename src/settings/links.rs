//! Reads names out of the links that people paste.

use crate::model::Repo;
use url::Url;

/// A repository, and the address that git reaches it at.
#[derive(Debug, Clone, PartialEq)]
pub struct Remote {
    pub url: String,
    pub repo: Repo,
}

impl Remote {
    pub fn parse(typed: &str) -> Result<Self, &'static str> {
        const FORM: &str = "write it as OWNER/NAME, https://github.com/OWNER/NAME.git or git@github.com:OWNER/NAME.git";
        let typed = typed.trim().trim_end_matches('/');
        let mut url = match typed.split('/').collect::<Vec<_>>()[..] {
            _ if typed.starts_with('-') => return Err(FORM),
            [owner, _] if !owner.contains([':', '.']) => format!("https://github.com/{typed}"),
            ["github.com", ..] => format!("https://{typed}"),
            _ => typed.to_owned(),
        };
        if let Some(mut web) = Url::parse(&url).ok().filter(|url| url.scheme().starts_with("http")) {
            if web.password().is_some() || web.username().len() > 39 {
                return Err("take the token out of the address; Downbeat uses GITHUB_TOKEN or git's own credentials");
            }
            // A link to any page of the repository.
            if web.host_str() == Some("github.com") {
                let path = web.path().split('/').take(3).collect::<Vec<_>>().join("/");
                web.set_path(&path);
                web.set_query(None);
                web.set_fragment(None);
                url = web.into();
            }
        }
        let path =
            url.split_once("://").map_or(Some(url.as_str()), |(_, rest)| rest.split_once('/').map(|(_, path)| path));
        let mut parts = path.ok_or(FORM)?.trim_end_matches(".git").rsplit(['/', ':']);
        let is_name =
            |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        match (parts.next().filter(is_name), parts.next().filter(is_name)) {
            (Some(name), Some(owner)) => Ok(Self { repo: Repo { owner: owner.into(), name: name.into() }, url }),
            _ => Err(FORM),
        }
    }
}

/// The part of a Linear project's link or slug that survives renaming.
pub fn project_slug(typed: &str) -> Result<String, &'static str> {
    let typed = typed.trim();
    let slug = match typed.split_once("/project/") {
        Some((_, rest)) => rest.split(['/', '?', '#']).next().unwrap_or_default(),
        None if typed.is_empty() || typed.contains(['/', ' ']) => {
            return Err("paste the project's link, like https://linear.app/acme/project/web-3f9c1a2b7d4e");
        }
        None => typed,
    };
    let id = slug.rsplit('-').next().filter(|id| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(id.map_or_else(|| slug.to_owned(), str::to_lowercase))
}

/// The id in a channel's link or the id itself. `None` means that it is a name.
pub fn channel_id(typed: &str) -> Option<&str> {
    let is_id = |part: &&str| {
        part.starts_with(['C', 'G'])
            && part.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
            && (part.len() >= 9 || part.contains(|c: char| c.is_ascii_digit()))
    };
    typed.split(['/', '?']).find(is_id)
}

/// `WEB-12`, from that in any case or from the issue's link.
pub fn issue_key(typed: &str) -> String {
    if typed.contains("://") && !typed.contains("/issue/") {
        return typed.into();
    }
    let key = typed.split_once("/issue/").map_or(typed, |(_, rest)| rest);
    key.split(['/', '?', '#', ')', '>']).next().unwrap_or_default().trim().to_uppercase()
}
