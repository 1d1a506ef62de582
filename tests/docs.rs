//! Keeps the docs' references true.

use std::{fs, path::Path};

fn all_text(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| if path.is_dir() { all_text(&path) } else { fs::read_to_string(path).unwrap_or_default() })
        .collect()
}

#[test]
fn every_test_that_the_docs_name_exists() {
    let (code, docs) = (all_text("src".as_ref()) + &all_text("tests".as_ref()), all_text("docs".as_ref()));
    let is_test =
        |word: &&str| word.matches('_').count() > 4 && word.chars().all(|c| c == '_' || c.is_ascii_lowercase());
    let names: Vec<&str> = docs.split('`').filter(is_test).collect();
    assert!(names.len() > 50);
    assert_eq!(Vec::from_iter(names.iter().filter(|name| !code.contains(&format!("fn {name}(")))), [&""; 0]);
}
