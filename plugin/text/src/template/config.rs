//! What Hugging Face's `tokenizer_config.json` says about chatting.

use serde_json::Value;

use crate::allowance::Allowance;
use crate::decode::decode;
use crate::error::{Result, invalid};
use crate::tokenizer::parsing_bytes;

#[derive(Default)]
pub struct TokenizerConfig {
    pub chat_template: Option<String>,
    pub start_token: Option<String>,
    pub end_token: Option<String>,
}

impl TokenizerConfig {
    pub fn read(file: &[u8], allowance: &Allowance) -> Result<Self> {
        let text = decode(file, "the contents of tokenizer_config.json", &mut |bytes| allowance.take(bytes))?;
        allowance.take(parsing_bytes(&text))?;
        let config: Value =
            serde_json::from_str(&text).map_err(|cause| invalid!("tokenizer_config.json cannot be read: {cause}"))?;
        // Older files describe a token in full, and some have several templates, by name.
        let token = |key| config[key].as_str().or(config[key]["content"].as_str()).map(str::to_owned);
        let templates = &config["chat_template"];
        let named = || templates.as_array()?.iter().find(|entry| entry["name"] == "default")?["template"].as_str();
        Ok(Self {
            chat_template: templates.as_str().or_else(named).map(str::to_owned),
            start_token: token("bos_token"),
            end_token: token("eos_token"),
        })
    }
}
