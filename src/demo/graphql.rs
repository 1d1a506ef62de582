//! Executes GraphQL against a schema, over plain JSON.

use super::{items, string};
use apollo_compiler::{
    ExecutableDocument, Schema,
    executable::SelectionSet,
    resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue},
    validation::Valid,
};
use serde_json::{Value, json};
use std::{cell::RefCell, collections::HashMap, rc::Rc};

type Resolver<'a> = &'a mut dyn FnMut(&str, &Value) -> Result<Value, String>;

pub(super) fn schema(source: &str) -> Valid<Schema> {
    Schema::parse_and_validate(source, "schema.graphql").expect("the embedded schema is valid")
}

/// The same few queries come again and again.
fn parsed(schema: &Valid<Schema>, query: &str) -> Result<Rc<Valid<ExecutableDocument>>, String> {
    thread_local!(static KNOWN: RefCell<HashMap<String, Rc<Valid<ExecutableDocument>>>> = RefCell::default());
    KNOWN.with_borrow_mut(|known| {
        if !known.contains_key(query) {
            let document =
                ExecutableDocument::parse_and_validate(schema, query, "query").map_err(|it| it.errors.to_string())?;
            known.insert(query.into(), Rc::new(document));
        }
        Ok(known[query].clone())
    })
}

/// Returns the answer, and its cost by Linear's formula. `root` resolves the top-level fields.
pub(super) fn execute(schema: &Valid<Schema>, request: &Value, largest_page: u64, root: Resolver) -> (Value, f64) {
    let mut run = || {
        let document = parsed(schema, string(&request["query"]))?;
        let operation =
            document.operations.get(request["operationName"].as_str()).map_err(|it| it.message().to_string())?;
        let variables = serde_json::from_value(request["variables"].clone()).unwrap_or_default();
        let root = Root { name: operation.object_type().as_str(), resolve: RefCell::new(root), largest_page };
        let answer =
            Execution::new(schema, &document).operation(operation).raw_variable_values(&variables).execute_sync(&root);
        Ok::<_, String>((
            json!(answer.map_err(|it| it.message().to_string())?),
            cost(&operation.selection_set, &request["variables"], 1.0),
        ))
    };
    run().unwrap_or_else(|why| (json!({"errors": [{"message": why}]}), 0.0))
}

pub(super) fn half_an_answer() -> Value {
    let none = json!({"nodes": [], "pageInfo": {"hasNextPage": false}});
    let error = json!({"message": "Something went wrong", "extensions": {"code": "INTERNAL_SERVER_ERROR"}});
    json!({"data": {"issues": none, "comments": none, "nodes": [null], "repository": null}, "errors": [error]})
}

fn cost(selections: &SelectionSet, variables: &Value, page: f64) -> f64 {
    let field = |field: &apollo_compiler::Node<apollo_compiler::executable::Field>| {
        let first = field
            .specified_argument_by_name("first")
            .and_then(|it| it.as_variable().map_or(it.to_f64(), |name| variables[name.as_str()].as_f64()));
        match field.selection_set.selections.is_empty() {
            true => 0.1,
            false if field.name == "nodes" => page * (1.0 + cost(&field.selection_set, variables, 1.0)),
            false => 1.0 + cost(&field.selection_set, variables, first.unwrap_or(50.0)),
        }
    };
    selections.fields().map(field).sum()
}

struct Root<'a> {
    name: &'a str,
    resolve: RefCell<Resolver<'a>>,
    largest_page: u64,
}

struct Object {
    name: String,
    fields: Value,
    largest_page: u64,
}

impl ObjectValue for Root<'_> {
    fn type_name(&self) -> &str {
        self.name
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let value = self.resolve.borrow_mut()(info.field_name(), &json!(info.arguments()))
            .map_err(|message| FieldError { message })?;
        shape(value, info, self.largest_page)
    }
}

impl ObjectValue for Object {
    fn type_name(&self) -> &str {
        &self.name
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let value = &self.fields[info.field_name()];
        // A map from numbers stands for a field that takes one.
        shape(
            info.arguments().get("number").map_or(value, |number| &value[number.to_string()]).clone(),
            info,
            self.largest_page,
        )
    }
}

fn shape<'a>(value: Value, info: &ResolveInfo, largest_page: u64) -> Result<ResolvedValue<'a>, FieldError> {
    let name = info.field_definition().ty.inner_named_type().as_str();
    let value =
        if name.ends_with("Connection") { page(&value, &json!(info.arguments()), largest_page)? } else { value };
    let single = |value: Value| match value {
        Value::Object(_) => ResolvedValue::object(Object {
            name: value["__typename"].as_str().unwrap_or(name).into(),
            fields: value,
            largest_page,
        }),
        leaf => ResolvedValue::Leaf(serde_json::from_value(leaf).unwrap_or_default()),
    };
    Ok(match value {
        Value::Array(list) => ResolvedValue::list(list.into_iter().map(single).collect::<Vec<_>>()),
        value => single(value),
    })
}

fn page(all: &Value, arguments: &Value, largest: u64) -> Result<Value, FieldError> {
    let size = arguments["first"].as_u64().or(arguments["last"].as_u64()).unwrap_or(50);
    if size > largest {
        return Err(FieldError { message: format!("a page may have at most {largest} records") });
    }
    let (total, size) = (items(all).len(), size as usize);
    let start = if arguments["last"].is_null() {
        string(&arguments["after"]).parse().unwrap_or(0)
    } else {
        total.saturating_sub(size)
    };
    let nodes: Vec<&Value> = items(all).skip(start).take(size).collect();
    let end = start + nodes.len();
    Ok(
        json!({"totalCount": total, "pageInfo": {"hasNextPage": end < total, "endCursor": (end > start).then(|| end.to_string())}, "nodes": nodes}),
    )
}

/// Linear's filters.
pub(super) fn matches(value: &Value, filter: &Value) -> bool {
    let time = |value: &Value| string(value).parse::<jiff::Timestamp>().ok();
    filter.as_object().into_iter().flatten().all(|(name, wanted)| match name.as_str() {
        "eq" => value == wanted,
        "in" => items(wanted).any(|one| one == value),
        "gt" => time(value) > time(wanted),
        field => matches(&value[field], wanted),
    })
}
