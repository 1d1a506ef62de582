//! Checks the queries, and the trimmed schemas that they are compiled against, against the
//! published schemas. `.ci/run` names those in `DOWNBEAT_LINEAR_SCHEMA` and `DOWNBEAT_GITHUB_SCHEMA`.

use apollo_compiler::{ExecutableDocument, Schema, schema::ExtendedType, validation::Valid};
use std::collections::BTreeSet;

/// Each field, argument and enum value, with its type.
fn members(schema: &Schema) -> BTreeSet<String> {
    let mut members = BTreeSet::new();
    for (name, definition) in &schema.types {
        match definition {
            ExtendedType::Object(object) => {
                for field in object.fields.values() {
                    members.insert(format!("{name}.{}: {}", field.name, field.ty));
                    members.extend(
                        field.arguments.iter().map(|it| format!("{name}.{}({}: {})", field.name, it.name, it.ty)),
                    );
                }
            }
            ExtendedType::InputObject(input) => {
                members.extend(input.fields.values().map(|field| format!("{name}.{}: {}", field.name, field.ty)));
            }
            ExtendedType::Enum(choices) => members.extend(choices.values.keys().map(|value| format!("{name}.{value}"))),
            _ => {}
        }
    }
    members
}

fn check(variable: &str, trimmed: &str, queries: &str) {
    let published = std::fs::read_to_string(std::env::var(variable).expect(variable)).unwrap();
    // GitHub's own schema repeats a few fields, which is no concern of ours.
    let published = Valid::assume_valid(Schema::parse(published, variable).unwrap_or_else(|found| found.partial));
    let document = ExecutableDocument::parse_and_validate(&published, queries, "queries.graphql");
    assert!(document.unwrap_or_else(|found| panic!("{}", found.errors)).operations.len() > 4);
    let (ours, theirs) = (members(&Schema::parse(trimmed, "schema.graphql").unwrap()), members(&published));
    assert_eq!(Vec::from_iter(ours.difference(&theirs)), [""; 0]);
}

#[test]
#[ignore = "needs the published schema"]
fn linear_has_all_that_is_asked_of_it() {
    check("DOWNBEAT_LINEAR_SCHEMA", downbeat::linear::SCHEMA, downbeat::linear::QUERIES);
}

#[test]
#[ignore = "needs the published schema"]
fn github_has_all_that_is_asked_of_it() {
    check("DOWNBEAT_GITHUB_SCHEMA", downbeat::github::SCHEMA, downbeat::github::QUERIES);
}
