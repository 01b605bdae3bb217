//! A `.litertlm` file: a flatbuffer that lists sections, and the sections.

use std::io::Read;
use std::ops::Range;

use bytemuck::pod_read_unaligned;
use prost::Message;
use wasmedge_tract_engine::FlatTable;
use wasmedge_tract_text::{Allowance, Tokenizer};

use crate::error::{Result, error};

const MAGIC: &[u8] = b"LITERTLM";
const MAJOR_VERSION: u32 = 1;
/// After the magic, the three numbers of the version, padding, and where the header ends.
const HEADER_START: u64 = 32;
/// Of sections, and of the items that describe one.
const MAX_ENTRIES: usize = 1024;
const MAX_METADATA_BYTES: usize = 1 << 20;
/// An empty message takes two bytes of the file, and its place in a list that doubles as it grows.
const PARSING_BYTES: usize = 96;

/// The positions of fields, by table.
mod field {
    pub const ROOT_SECTIONS: usize = 1;
    pub const SECTIONS_LIST: usize = 0;
    pub const SECTION_ITEMS: usize = 0;
    pub const SECTION_START: usize = 1;
    pub const SECTION_END: usize = 2;
    pub const SECTION_TYPE: usize = 3;
    pub const ITEM_KEY: usize = 0;
    pub const ITEM_VALUE: usize = 2;
    pub const STRING_VALUE: usize = 0;
}

const MODEL: u8 = 3;
const SENTENCEPIECE: u8 = 4;
const METADATA: u8 = 5;
const COMPRESSED_TOKENIZER: u8 = 6;
const WEIGHTS: u8 = 7;

/// LiteRT-LM's `LlmMetadata`.
#[derive(Message)]
pub(crate) struct Metadata {
    #[prost(message, optional, tag = "1")]
    pub start: Option<Tokens>,
    #[prost(message, repeated, tag = "2")]
    pub stops: Vec<Tokens>,
    #[prost(message, optional, tag = "3")]
    pub affixes: Option<Roles>,
    #[prost(message, optional, tag = "4")]
    pub sampler: Option<Sampler>,
    #[prost(string, tag = "7")]
    pub template: String,
    #[prost(message, optional, tag = "9")]
    pub suppressed: Option<Ids>,
}

/// One of the two.
#[derive(Message)]
pub(crate) struct Tokens {
    #[prost(message, optional, tag = "1")]
    pub ids: Option<Ids>,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Message)]
pub(crate) struct Ids {
    #[prost(uint32, repeated, tag = "1")]
    pub ids: Vec<u32>,
}

#[derive(Message)]
pub(crate) struct Roles {
    #[prost(message, optional, tag = "1")]
    pub user: Option<Affixes>,
    #[prost(message, optional, tag = "2")]
    pub assistant: Option<Affixes>,
    #[prost(message, optional, tag = "3")]
    pub system: Option<Affixes>,
}

#[derive(Message)]
pub(crate) struct Affixes {
    #[prost(string, tag = "1")]
    pub prefix: String,
    #[prost(string, tag = "2")]
    pub suffix: String,
}

#[derive(Message)]
pub(crate) struct Sampler {
    /// 1 for top-k, 2 for top-p after top-k, 3 for greedy.
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(int32, tag = "2")]
    pub k: i32,
    #[prost(float, tag = "3")]
    pub p: f32,
    #[prost(float, tag = "4")]
    pub temperature: f32,
    #[prost(int32, optional, tag = "5")]
    pub seed: Option<i32>,
}

struct Section<'a> {
    kind: u8,
    /// What a model is for. The oldest bundles do not say.
    role: Option<&'a [u8]>,
    range: Range<usize>,
}

impl Section<'_> {
    fn is_for_text(&self) -> bool {
        self.role.is_none_or(|role| role.eq_ignore_ascii_case(b"tf_lite_prefill_decode"))
    }
}

pub(crate) struct Bundle<'a> {
    file: &'a [u8],
    sections: Vec<Section<'a>>,
}

impl<'a> Bundle<'a> {
    /// `None` for any other kind of file.
    pub fn read(file: &'a [u8]) -> Result<Option<Self>> {
        if !file.starts_with(MAGIC) {
            return Ok(None);
        }
        let start = &file[within(file, 0, HEADER_START)?];
        let (version, end): (u32, u64) = (pod_read_unaligned(&start[8..12]), pod_read_unaligned(&start[24..]));
        if version != MAJOR_VERSION {
            return Err(error!(Unsupported, "the bundle is of version {version}, and only {MAJOR_VERSION} is known"));
        }
        let header = FlatTable::root(&file[within(file, HEADER_START, end)?])?;
        let mut sections = Vec::new();
        if let Some(list) = header.table(field::ROOT_SECTIONS)? {
            for section in list.tables(field::SECTIONS_LIST)?.take(MAX_ENTRIES) {
                let range = within(file, section.scalar(field::SECTION_START)?, section.scalar(field::SECTION_END)?)?;
                sections.push(Section { kind: section.scalar(field::SECTION_TYPE)?, role: role(section)?, range });
            }
        }
        Ok(Some(Self { file, sections }))
    }

    fn section(&self, kind: u8) -> Option<Range<usize>> {
        let section = self.sections.iter().find(|section| section.kind == kind && section.is_for_text());
        section.map(|section| section.range.clone())
    }

    /// Where the model with the prefill and decode signatures lies.
    pub fn model(&self) -> Result<Range<usize>> {
        if self.section(WEIGHTS).is_some() {
            return Err(error!(Unsupported, "the bundle keeps its weights apart from its model"));
        }
        self.section(MODEL).ok_or_else(|| {
            let roles = self.sections.iter().filter_map(|section| section.role).take(16);
            let roles: Vec<_> = roles.map(|role| String::from_utf8_lossy(&role[..role.len().min(64)])).collect();
            error!(Unsupported, "the bundle has no model of the type tf_lite_prefill_decode; it has {roles:?}")
        })
    }

    pub fn metadata(&self, allowance: &Allowance) -> Result<Metadata> {
        let bytes = &self.file[self.section(METADATA).unwrap_or_default()];
        if bytes.len() > MAX_METADATA_BYTES {
            return Err(error!(BadModel, "the bundle's metadata has over {MAX_METADATA_BYTES} bytes"));
        }
        allowance.keep(bytes.len() * PARSING_BYTES)?;
        Metadata::decode(bytes).map_err(|cause| error!(BadModel, "the bundle's metadata is damaged: {cause}"))
    }

    pub fn tokenizer(&self, allowance: &Allowance) -> Result<Option<Tokenizer>> {
        if let Some(range) = self.section(SENTENCEPIECE) {
            return Ok(Some(Tokenizer::read(&self.file[range], allowance)?));
        }
        let Some(range) = self.section(COMPRESSED_TOKENIZER) else { return Ok(None) };
        let damaged = |cause: &dyn std::fmt::Display| error!(BadModel, "the bundle's tokenizer is damaged: {cause}");
        let (len, stream) = self.file[range].split_first_chunk().ok_or_else(|| damaged(&"it has no length"))?;
        let len = usize::try_from(u64::from_le_bytes(*len)).ok().filter(|&len| len <= Tokenizer::MAX_FILE_BYTES);
        let len = len.ok_or_else(|| damaged(&format_args!("it claims over {} bytes", Tokenizer::MAX_FILE_BYTES)))?;
        allowance.take(len)?;
        // One byte more, so that the stream's checksum is reached.
        let mut json = Vec::with_capacity(len + 1);
        let read = flate2::bufread::ZlibDecoder::new(stream).take(len as u64 + 1).read_to_end(&mut json);
        if read.map_err(|cause| damaged(&cause))? != len {
            return Err(damaged(&format_args!("it does not have the {len} bytes that it claims")));
        }
        Ok(Some(Tokenizer::read(&json, allowance)?))
    }
}

fn within(file: &[u8], start: u64, end: u64) -> Result<Range<usize>> {
    if end > file.len() as u64 {
        return Err(error!(BadModel, "the bundle is cut short: it has {} bytes of at least {end}", file.len()));
    }
    if end < start {
        return Err(error!(BadModel, "the bundle is corrupt: a part of it runs from {start} back to {end}"));
    }
    Ok(start as usize..end as usize)
}

fn role(section: FlatTable<'_>) -> Result<Option<&[u8]>> {
    for item in section.tables(field::SECTION_ITEMS)?.take(MAX_ENTRIES) {
        if item.vector::<1>(field::ITEM_KEY)?.as_flattened() == b"model_type"
            && let Some(value) = item.table(field::ITEM_VALUE)?
        {
            return Ok(Some(value.vector::<1>(field::STRING_VALUE)?.as_flattened()));
        }
    }
    Ok(None)
}
