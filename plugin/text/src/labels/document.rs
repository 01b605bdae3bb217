//! Labels in JSON, in YAML or in a Python literal. YAML's syntax takes in the other two, so one parser reads all three.

use std::borrow::Cow;

use granit_parser::{Event, Parser, ScalarStyle};

use super::{Builder, GROWTH, INDEX_NAMES, LABEL_NAMES, after_comments, find_name, lines, parse_index};
use crate::Reserve;
use crate::error::{Result, invalid, quote};

/// Where a larger file keeps its labels: Hugging Face's `config.json`, Ultralytics's `data.yaml`, COCO's annotations.
const KEYS: [&str; 8] =
    ["id2label", "label2id", "names", "classnames", "labelnames", "labels", "classes", "categories"];

/// The document in this text, unless it is lines of labels, which may well be `[PAD]` or `{`.
pub fn find(text: &str) -> Option<&str> {
    let body = after_comments(text);
    let is_variable = |name: &str| name.trim_end().chars().all(|c| c.is_alphanumeric() || c == '_');
    let literal = body.split_once('=').filter(|(name, _)| is_variable(name)).map_or(body, |(_, value)| value.trim());
    if let Some(inside) = literal.strip_prefix(['{', '[']) {
        let first = after_comments(inside).trim_start_matches(|c: char| c.is_whitespace() || "{[".contains(c));
        let after_key = first.trim_start_matches(char::is_numeric);
        let starts_like_one = first.starts_with(['"', '\'']) && inside.contains([',', ':'])
            || after_key.len() < first.len() && after_key.trim_start().starts_with(':')
            || inside.trim_start().starts_with('[') && inside.contains(',') && inside.ends_with(']');
        let is_one_bracket = inside.find([']', '}']).is_some_and(|end| end + 1 == inside.len());
        if starts_like_one || is_one_bracket && (inside.contains(',') || first.starts_with(['"', '\''])) {
            return Some(literal);
        }
    }
    let mut rows = lines(body).map(str::trim_end).filter(|line| !["", "---"].contains(line));
    let is_quoted_entry = |line: &str| {
        line.split_once(": '").is_some_and(|(key, rest)| parse_index(key).is_some() && rest.ends_with(['\'', ',']))
    };
    let is_yaml = rows.clone().any(|line| ["names:", "id2label:"].iter().any(|key| line.starts_with(key)))
        || rows.clone().all(is_quoted_entry)
        || rows.all(|line| line.starts_with("- "));
    (is_yaml && !body.is_empty()).then_some(body)
}

pub fn read(document: &str, builder: &mut Builder) -> Result<()> {
    let root = parse(document, builder.reserve)?;
    let nested = match &root {
        Node::Map(entries) => field(entries, &KEYS, |value| !matches!(value, Node::Scalar { .. })),
        _ => None,
    };
    match nested.unwrap_or(&root) {
        Node::List(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(position, item)| builder.set(item.own_index()?.unwrap_or(position), &item.label()?)),
        Node::Map(entries) => read_map(entries.as_chunks().0, builder),
        scalar => Err(scalar.unexpected("a list or a map of labels")),
    }
}

/// The text, or list of texts, that a document has beside its labels under `key`, which is written in small letters
/// alone. There are none in a file that is no such document.
pub fn setting(file: &[u8], key: &str, reserve: Reserve) -> Result<Vec<String>> {
    let Some(document) = str::from_utf8(file).ok().and_then(find) else { return Ok(Vec::new()) };
    let Node::Map(entries) = parse(document, reserve)? else { return Ok(Vec::new()) };
    let values = match field(&entries, &[key], |_| true) {
        Some(Node::List(items)) => items,
        value => value.map_or(&[][..], std::slice::from_ref),
    };
    Ok(values.iter().filter_map(Node::text).map(str::to_owned).collect())
}

/// Indices to labels, or labels to indices.
fn read_map(entries: &[[Node; 2]], builder: &mut Builder) -> Result<()> {
    let is_inverse = entries.iter().all(|[_, value]| value.is_number());
    let is_direct = entries.iter().all(|[key, _]| key.index().is_some());
    // JSON quotes its keys, so `{"1": 0}` could be either.
    if is_inverse && is_direct && entries.iter().any(|[key, value]| !key.is_number() && key.index() != value.index()) {
        return Err(invalid!("the labels map numbers to numbers, and either could be the class: save them as a list"));
    }
    for [key, value] in entries {
        let (class, label) = if is_inverse && !is_direct { (value, key) } else { (key, value) };
        let wanted = "a class's number, or a key such as `id2label` or `names`";
        builder.set(class.index().ok_or_else(|| class.unexpected(wanted))?, &label.label()?)?;
    }
    Ok(())
}

enum Node<'a> {
    Scalar {
        text: Cow<'a, str>,
        style: ScalarStyle,
    },
    List(Vec<Self>),
    /// Keys and values in turn.
    Map(Vec<Self>),
}

/// The parser limits the depth, and so that of the tree's drop.
fn parse<'a>(document: &'a str, reserve: Reserve) -> Result<Node<'a>> {
    reserve(GROWTH * document.len())?;
    let (mut open, mut nodes) = (Vec::new(), Vec::new());
    for event in Parser::new_from_str(document) {
        let (event, _) = event.map_err(|cause| invalid!("the labels are not valid JSON, YAML or Python: {cause}"))?;
        reserve(GROWTH * size_of::<Node>())?;
        match event {
            Event::Scalar { value, style, .. } => nodes.push(Node::Scalar { text: value, style }),
            Event::SequenceStart { .. } | Event::MappingStart { .. } => open.push(std::mem::take(&mut nodes)),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let children = std::mem::replace(&mut nodes, open.pop().unwrap_or_default());
                let is_map = matches!(event, Event::MappingEnd { .. });
                nodes.push(if is_map { Node::Map(children) } else { Node::List(children) });
            }
            Event::Alias { .. } => return Err(invalid!("the labels use a YAML alias: write its value out")),
            _ => {}
        }
    }
    let [root] = nodes.try_into().map_err(|_| invalid!("the labels are not a single JSON or YAML document"))?;
    Ok(root)
}

/// The suitable value of the likeliest of these keys.
fn field<'n, 'a>(entries: &'n [Node<'a>], names: &[&str], suits: fn(&Node) -> bool) -> Option<&'n Node<'a>> {
    let mut entries = entries.as_chunks().0.iter().filter(|[_, value]| suits(value));
    let place = find_name(entries.clone().map(|[key, _]| key.text().unwrap_or_default()), names)?;
    entries.nth(place).map(|[_, value]| value)
}

impl Node<'_> {
    fn text(&self) -> Option<&str> {
        if let Self::Scalar { text, .. } = self { Some(text) } else { None }
    }

    fn index(&self) -> Option<usize> {
        parse_index(self.text()?)
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Scalar { style: ScalarStyle::Plain { .. }, .. }) && self.index().is_some()
    }

    /// The number that an item of a list gives itself, as `[3, "cat"]` and `{"id": 3, "name": "cat"}` do.
    fn own_index(&self) -> Result<Option<usize>> {
        match self {
            Self::Scalar { .. } => Ok(None),
            Self::List(items) => Ok(items.iter().find(|item| item.is_number()).and_then(Self::index)),
            Self::Map(entries) => field(entries, &INDEX_NAMES, |_| true)
                .map(|id| id.index().ok_or_else(|| id.unexpected("a class's number")))
                .transpose(),
        }
    }

    fn label(&self) -> Result<Cow<'_, str>> {
        let is_text: fn(&Node) -> bool = |node| node.text().is_some();
        match self {
            Self::Scalar { text, style: ScalarStyle::Plain { .. } } if ["null", "None", "~"].contains(&&**text) => {
                Ok("".into())
            }
            // Python's escapes, prefixes and tuples mean other things in YAML.
            Self::Scalar { text, style: ScalarStyle::SingleQuoted { .. } } if text.contains('\\') => Err(invalid!(
                "the label {} has a backslash between single quotes: save the labels as JSON",
                quote(text)
            )),
            Self::Scalar { text, style: ScalarStyle::Plain { .. } }
                if text.trim_start_matches(['u', 'b', 'r', '(']).starts_with(['\'', '"']) =>
            {
                Err(invalid!("the label {} is no plain string: save the labels as JSON", quote(text)))
            }
            Self::Scalar { text, .. } => Ok(text.trim().into()),
            // Keras pairs a WordNet id with a name.
            Self::List(items) => match &items[..] {
                [label, index] if is_text(label) && index.is_number() => label.label(),
                [_, label] if is_text(label) => label.label(),
                _ => Err(self.unexpected("a label, or an id and a label")),
            },
            Self::Map(entries) => {
                field(entries, &LABEL_NAMES, is_text).ok_or_else(|| self.unexpected("a label, or a `name`"))?.label()
            }
        }
    }

    fn unexpected(&self, wanted: &str) -> crate::Error {
        let found = match self {
            Self::Scalar { text, .. } => quote(text),
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Map(_) => "a map".to_owned(),
        };
        invalid!("the labels have {found} in place of {wanted}")
    }
}
