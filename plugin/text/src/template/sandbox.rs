//! Runs an untrusted Jinja template.
//!
//! MiniJinja's fuel bounds the instructions that run and the data that they make. It does not bound how values nest: a
//! list can hold itself, or its predecessor twice over, and printing or dropping it would then exhaust the stack or the
//! memory. So every instruction that makes a value is followed by one that copies it as plain data, within limits.

use std::collections::BTreeMap;
use std::thread;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions, Token};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Tuple, ValueKind, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, Value, functions};

use crate::allowance::Allowance;
use crate::error::{Result, invalid};

const NAME: &str = "chat template";
/// Published ones have up to 20 KiB.
const MAX_SOURCE_BYTES: usize = 128 << 10;
/// The compiler recurses for each operator of an expression, and for each `elif`.
const MAX_CHAIN: usize = 1024;
const MAX_DEPTH: usize = 16;
const MAX_RECURSION: usize = 100;
/// Enough for those limits, whatever stack the host's own thread has.
const STACK_BYTES: usize = 32 << 20;
/// For a byte of source, as a tree and then as instructions.
const COMPILING_BYTES: usize = 1024;
/// Twice MiniJinja's rate, for buffers that double as they grow.
const BYTES_PER_FUEL: usize = 128;
/// No template can write this name, so none can stand in for it.
const COPY: &str = "<copy>";
const ONE: &str = "_1";
/// These can make much of little before they are charged for it, or a value that holds on to others unseen.
const WITHHELD_FILTERS: [&str; 8] = ["batch", "chain", "format", "groupby", "map", "pprint", "slice", "zip"];
const WITHHELD_METHODS: [&str; 2] = ["changed", "format"];

pub(super) fn render(
    source: &str,
    fuel: usize,
    allowance: &Allowance,
    variables: impl FnOnce() -> Value + Send,
) -> Result<String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(invalid!("the {NAME} has {} bytes, and may have at most {MAX_SOURCE_BYTES}", source.len()));
    }
    allowance.step((source.len() * COMPILING_BYTES).saturating_add(fuel.saturating_mul(BYTES_PER_FUEL)))?;
    let outcome = thread::scope(|scope| {
        let thread = thread::Builder::new().name("tract-template".to_owned()).stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, || run(source, fuel as u64, variables())).map(|thread| thread.join())
    });
    let outcome = outcome.map_err(|cause| crate::Error::Limit(format!("cannot start a thread: {cause}")))?;
    let text =
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|cause| match cause.kind() {
            ErrorKind::OutOfFuel => invalid!("the {NAME} does far more work than the conversation calls for"),
            _ => invalid!("the {NAME} fails: {}", cause.to_string().chars().take(400).collect::<String>()),
        })?;
    allowance.check_deadline().map(|()| text)
}

fn refusal(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.into())
}

fn run(source: &str, fuel: u64, variables: Value) -> Result<String, Error> {
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
    let source = screen(source, &syntax)?;
    let mut generator = CodeGenerator::new(NAME, &source);
    generator.compile_stmt(&machinery::parse(&source, NAME, syntax)?);
    let (instructions, environment, blocks) = (guard(generator.finish().0)?, environment(fuel), BTreeMap::new());
    let mut text = String::new();
    let output = &mut machinery::make_string_output(&mut text);
    machinery::eval(&environment, &instructions, variables, &blocks, output, AutoEscape::None)?;
    Ok(text)
}

/// Makes the source safe to compile. The compiler works out constants without fuel, and a product may be a list of any
/// length, so each product gets a variable of 1 as a further factor.
fn screen(source: &str, syntax: &SyntaxConfig) -> Result<String, Error> {
    let (mut screened, mut copied) = (String::new(), 0);
    let (mut in_tag, mut branches, mut starts_argument) = (0, 0, false);
    for token in machinery::tokenize(source, false, syntax.clone()) {
        let (token, span) = token?;
        in_tag = if matches!(token, Token::BlockStart | Token::VariableStart) { 0 } else { in_tag + 1 };
        branches += usize::from(matches!(token, Token::Ident("elif")));
        if in_tag.max(branches) > MAX_CHAIN {
            return Err(refusal(format!("it has over {MAX_CHAIN} words in one tag, or as many `elif`")));
        }
        if matches!(token, Token::Mul) && !starts_argument {
            let end = span.end_offset as usize;
            screened.extend([&source[std::mem::replace(&mut copied, end)..end], ONE, "*"]);
        }
        starts_argument = matches!(token, Token::ParenOpen | Token::Comma);
    }
    Ok(screened + &source[copied..])
}

/// Each guarded instruction moves past the end, and a jump takes its place, so that no other instruction moves.
fn guard(mut program: Instructions) -> Result<Instructions, Error> {
    use Instruction::*;
    let (end, copy) = (program.add(Jump(u32::MAX)), ApplyFilter(COPY, Some(1), !0));
    for at in 0..end {
        let steps = match program.get(at).cloned() {
            Some(CallMethod(name, _)) if WITHHELD_METHODS.contains(&name) => {
                return Err(refusal(format!("the method `{name}` is not available")));
            }
            // The namespace lies on top of the value.
            Some(store @ SetAttr(_)) => vec![Swap, copy.clone(), Swap, store],
            Some(make @ (BuildList(_) | BuildMap(_) | BuildTuple(_) | Add | Mul | Slice)) => vec![make, copy.clone()],
            Some(call @ (ApplyFilter(..) | CallMethod(..))) => vec![call, copy.clone()],
            _ => continue,
        };
        let places: Vec<u32> = steps.into_iter().chain([Jump(at + 1)]).map(|step| program.add(step)).collect();
        program.get_mut(at).into_iter().for_each(|place| *place = Jump(places[0]));
    }
    Ok(program)
}

fn environment<'a>(fuel: u64) -> Environment<'a> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(fuel));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.remove_global("debug");
    environment.add_global(ONE, 1);
    WITHHELD_FILTERS.into_iter().for_each(|name| environment.remove_filter(name));
    environment.add_filter(COPY, |state: &State, value: &Value| match value.as_object() {
        Some(_) => plain(state, value, 0),
        None => Ok(value.clone()),
    });
    // Templates map lists to an attribute, and rarely through another filter.
    environment.add_filter("map", |state: &State, list: &Value, options: minijinja::value::Kwargs| {
        let name: &str = options.get("attribute")?;
        let attribute = |item: Value| state.consume_fuel(1).and_then(|()| item.get_attr(name));
        list.try_iter()?.map(attribute).collect::<Result<Value, Error>>()
    });
    // MiniJinja's own escapes HTML, which Hugging Face's does not. Only tools call for more than a string.
    environment.add_filter("tojson", |text: &str| serde_json::Value::from(text).to_string());
    environment.add_function("raise_exception", |message: String| Err::<Value, _>(refusal(message)));
    let entries = |state: &State, entries: Option<ValueOrKwargs>| entries.map(|entries| plain(state, &entries, 0));
    environment.add_function("dict", move |state: &State, given: Option<ValueOrKwargs>| {
        entries(state, given).unwrap_or_else(|| Ok(BTreeMap::<Value, Value>::new().into()))
    });
    environment.add_function("namespace", move |state: &State, given: Option<ValueOrKwargs>| {
        functions::namespace(entries(state, given).transpose()?.map(Into::into))
    });
    environment
}

/// A copy that is made only of lists, tuples, maps and scalars, at a price in fuel that follows its printed size.
fn plain(state: &State, value: &Value, depth: usize) -> Result<Value, Error> {
    state.consume_fuel(1 + value.as_str().map_or(0, str::len) as u64 / 32)?;
    if depth > MAX_DEPTH {
        return Err(refusal(format!("its values nest over {MAX_DEPTH} deep")));
    }
    let inner = |value: Value| plain(state, &value, depth + 1);
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.map(inner).collect::<Result<Vec<_>, _>>()?;
            Ok(if value.is_tuple() { Tuple::from(items).into() } else { items.into() })
        }
        ValueKind::Map => {
            // A node of a B-tree has room for eleven entries.
            state.consume_fuel(8)?;
            let entry = |key: Value| Ok((inner(key.clone())?, inner(value.get_item(&key)?)?));
            value.try_iter()?.map(entry).collect::<Result<BTreeMap<_, _>, Error>>().map(Into::into)
        }
        _ if value.as_object().is_some() => Err(refusal("it keeps a function as data")),
        _ => Ok(value.clone()),
    }
}
