//! The `label_map.pbtxt` of TensorFlow's Object Detection API, and Caffe's `labelmap.prototxt`.

use protobuf_support::lexer::parser_language::ParserLanguage;
use protobuf_support::lexer::token::Token;
use protobuf_support::lexer::tokenizer::{Tokenizer, TokenizerResult};

use super::{Builder, after_comments};
use crate::error::{Result, invalid};

pub fn is_label_map(text: &str) -> bool {
    let rest = after_comments(text).strip_prefix("item");
    rest.is_some_and(|rest| rest.trim_start_matches(|c: char| c.is_whitespace() || c == ':').starts_with('{'))
}

pub fn read(text: &str, builder: &mut Builder) -> Result<()> {
    // The tokenizer ends a comment only at a line feed.
    (builder.reserve)(2 * text.len())?;
    let text = if text.contains('\n') { text.to_owned() } else { text.replace('\r', "\n") };
    let mut tokens = Tokenizer::new(&text, ParserLanguage::TextFormat);
    loop {
        let item = Item::next(&mut tokens);
        let line = tokens.loc().line;
        let Some(item) = item.map_err(|cause| invalid!("line {line} of the label map cannot be read: {cause}"))? else {
            return Ok(());
        };
        let (Some(id), Some(label)) = (item.id, item.display_name.or(item.name)) else {
            return Err(invalid!("the item that ends on line {line} of the label map lacks an id or a name"));
        };
        builder.set(id.try_into().unwrap_or(usize::MAX), &label)?;
    }
}

#[derive(Default)]
struct Item {
    id: Option<u64>,
    name: Option<String>,
    display_name: Option<String>,
}

impl Item {
    fn next(tokens: &mut Tokenizer) -> TokenizerResult<Option<Self>> {
        if tokens.syntax_eof()? {
            return Ok(None);
        }
        tokens.next_ident_expect_eq("item")?;
        tokens.next_symbol_if_eq(':')?;
        tokens.next_symbol_expect_eq('{', "an item")?;
        let mut item = Self::default();
        while !tokens.next_symbol_if_eq('}')? {
            let field = tokens.next_ident()?;
            tokens.next_symbol_if_eq(':')?;
            match &*field {
                "id" | "label" => item.id = Some(tokens.next_int_lit()?),
                "name" => item.name = Some(tokens.next_str_lit()?.decode_utf8()?),
                "display_name" => item.display_name = Some(tokens.next_str_lit()?.decode_utf8()?),
                _ => skip_value(tokens)?,
            }
            tokens.next_symbol_if_in(&[',', ';'])?;
        }
        tokens.next_symbol_if_in(&[',', ';'])?;
        Ok(Some(item))
    }
}

/// Such as an item's keypoints, which have ids of their own.
fn skip_value(tokens: &mut Tokenizer) -> TokenizerResult<()> {
    let mut depth = 0isize;
    loop {
        match tokens.next_some()? {
            Token::Symbol('{' | '[' | '<') => depth += 1,
            Token::Symbol('}' | ']' | '>') => depth -= 1,
            Token::Symbol('-') => continue,
            _ => {}
        }
        if depth <= 0 {
            return Ok(());
        }
    }
}
